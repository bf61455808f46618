package main

import (
	"bytes"
	"encoding/csv"
	"io"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestExportHasEveryRowInOrder(t *testing.T) {
	database := filepath.Join(t.TempDir(), "shop.sqlite")
	out, err := exec.Command("php", "-r", `(new PDO("sqlite:$argv[1]"))->exec($argv[2]);`, database, `
		CREATE TABLE "my orders" AS
		WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 50000)
		SELECT id, 'café, "' || id || char(10) AS note, 0.1 + 0.2 AS rate, NULL AS paid FROM n`).CombinedOutput()
	require.NoError(t, err, "%s", out)

	var file, status bytes.Buffer
	require.NoError(t, export(t.Context(), database, "my orders", &file, &status))

	rows, err := csv.NewReader(&file).ReadAll()
	require.NoError(t, err)
	require.Equal(t, 50001, len(rows))
	require.Equal(t, []string{"id", "note", "rate", "paid"}, rows[0])
	for i, row := range rows[1:] {
		id := strconv.Itoa(i + 1)
		require.Equal(t, []string{id, `café, "` + id + "\n", "0.30000000000000004", ""}, row)
	}
	require.Contains(t, status.String(), "50000 of 50000 rows\n")
	require.ErrorContains(t, export(t.Context(), database, "absent", io.Discard, io.Discard), "no such table")
}
