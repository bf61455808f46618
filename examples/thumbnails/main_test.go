package main

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestThumbnailKeepsShapeColorAndTransparency(t *testing.T) {
	red := color.NRGBA{R: 255, A: 255}
	source := image.NewNRGBA(image.Rect(0, 0, 800, 400))
	draw.Draw(source, image.Rect(0, 0, 400, 400), image.NewUniform(red), image.Point{}, draw.Src)
	var encoded bytes.Buffer
	require.NoError(t, png.Encode(&encoded, source))
	dir := t.TempDir()
	path := filepath.Join(dir, "flag")
	require.NoError(t, os.WriteFile(path, encoded.Bytes(), 0o644))

	require.NoError(t, thumbnails(t.Context(), dir, []string{path}))

	data, err := os.ReadFile(path + ".png")
	require.NoError(t, err)
	small, err := png.Decode(bytes.NewReader(data))
	require.NoError(t, err)
	require.Equal(t, image.Rect(0, 0, 128, 64), small.Bounds())
	require.Equal(t, red, small.At(10, 10))
	require.Zero(t, small.At(120, 10).(color.NRGBA).A)
}

func TestBadInputIsNamed(t *testing.T) {
	require.ErrorContains(t, thumbnails(t.Context(), t.TempDir(), []string{"README.md"}), "not an image")
	require.ErrorIs(t, thumbnails(t.Context(), t.TempDir(), []string{"absent"}), os.ErrNotExist)
}
