// Package text prepares text from workers and users for people to read.
package text

import (
	"strconv"
	"strings"
	"unicode"
)

// Printable writes control characters, other than LF and tab, as escapes, so that s cannot drive a terminal.
func Printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Line is Printable for text that must stay on one line.
func Line(s string) string { return strings.ReplaceAll(Printable(s), "\n", `\n`) }
