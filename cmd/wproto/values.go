package main

import (
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
)

// size is a flag's number of bytes, written as 256MiB or 1GB.
type size int64

func (s *size) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64 {
		return errors.New("expected a size such as 256MiB")
	}
	*s = size(n)
	return nil
}

func (s *size) String() string { return strconv.FormatInt(int64(*s), 10) }
func (*size) Type() string     { return "size" }

// duration is a flag's length of time, which is never negative.
type duration time.Duration

func (d *duration) Set(text string) error {
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed < 0 {
		return errors.New("expected a time such as 500ms, 30s or 1h")
	}
	*d = duration(parsed)
	return nil
}

func (d *duration) String() string {
	if *d == 0 {
		return "0" // which the help leaves out
	}
	return time.Duration(*d).String()
}

func (*duration) Type() string { return "duration" }
