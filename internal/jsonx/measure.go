package jsonx

import "bytes"

// measure returns the length and depth of the value that data starts with. It trusts data to be valid JSON.
func measure(data []byte) (length, deepest int) {
	depth := 0
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			i = closingQuote(data, i)
		case '[', '{':
			depth++
			deepest = max(deepest, depth)
			continue
		case ']', '}':
			if depth == 0 {
				return i, 0
			}
			depth--
		case ',', ' ', '\t', '\r', '\n':
			if depth == 0 {
				return i, 0
			}
			continue
		default:
			continue
		}
		if depth == 0 {
			return min(i+1, len(data)), deepest
		}
	}
	return len(data), deepest
}

func closingQuote(data []byte, opening int) int {
	for i := opening; ; {
		n := bytes.IndexByte(data[i+1:], '"')
		if n < 0 {
			return len(data)
		}
		i += n + 1
		slashes := 0
		for data[i-1-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return i
		}
	}
}

// Deeper reports whether the valid JSON value in data nests more than limit deep.
func Deeper(data []byte, limit int) bool {
	if len(data) <= 2*limit || bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) <= limit {
		return false
	}
	_, depth := measure(data)
	return depth > limit
}
