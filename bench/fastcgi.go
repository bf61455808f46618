package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strconv"
)

// FastCGI record types.
const (
	fcgiBegin  = 1
	fcgiEnd    = 3
	fcgiParams = 4
	fcgiStdin  = 5
	fcgiStdout = 6
)

// fastCGI posts each body, of under 64 KiB, to a script in a single write, and keeps the connection open.
func fastCGI(conn io.ReadWriter, script string) exchange {
	in := bufio.NewReader(conn)
	begin := appendRecord(nil, fcgiBegin, []byte{0, 1, 1, 0, 0, 0, 0, 0}) // role: responder; flag: keep the connection
	fixed := appendParam(nil, "SCRIPT_FILENAME", script)
	fixed = appendParam(fixed, "REQUEST_METHOD", "POST")
	fixed = appendParam(fixed, "CONTENT_TYPE", "application/json")
	var params, request []byte

	return func(body []byte) ([]byte, error) {
		params = appendParam(append(params[:0], fixed...), "CONTENT_LENGTH", strconv.Itoa(len(body)))
		request = append(request[:0], begin...)
		request = appendRecord(appendRecord(request, fcgiParams, params), fcgiParams, nil)
		request = appendRecord(appendRecord(request, fcgiStdin, body), fcgiStdin, nil)
		if _, err := conn.Write(request); err != nil {
			return nil, err
		}
		return readResponse(in)
	}
}

func appendRecord(b []byte, kind byte, content []byte) []byte {
	b = append(b, 1, kind, 0, 1) // version 1, request 1
	b = binary.BigEndian.AppendUint16(b, uint16(len(content)))
	return append(append(b, 0, 0), content...)
}

func appendParam(b []byte, name, value string) []byte {
	const fourByteLength = 1 << 31
	b = binary.BigEndian.AppendUint32(append(b, byte(len(name))), fourByteLength|uint32(len(value)))
	return append(append(b, name...), value...)
}

// readResponse returns the body of the next response.
func readResponse(in io.Reader) ([]byte, error) {
	var head [8]byte
	var out []byte
	for {
		if _, err := io.ReadFull(in, head[:]); err != nil {
			return nil, err
		}
		length, padding := int(binary.BigEndian.Uint16(head[4:])), int(head[6])
		out = slices.Grow(out, length+padding)
		content := out[len(out) : len(out)+length+padding]
		if _, err := io.ReadFull(in, content); err != nil {
			return nil, err
		}
		switch head[1] {
		case fcgiStdout:
			out = out[:len(out)+length]
		case fcgiEnd:
			_, body, _ := bytes.Cut(out, []byte("\r\n\r\n"))
			return body, nil
		default:
			return nil, fmt.Errorf("FastCGI record of type %d: %q", head[1], content[:length])
		}
	}
}
