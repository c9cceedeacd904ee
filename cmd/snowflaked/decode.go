package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"snowflaked/api"
	"snowflaked/cmd/internal/idlist"
)

const maxComplaints = 20

// flushingReader shows the results so far before it waits for more input.
type flushingReader struct {
	io.Reader
	out *bufio.Writer
}

func (r flushingReader) Read(buffer []byte) (int, error) {
	if err := r.out.Flush(); err != nil {
		return 0, err
	}
	return r.Reader.Read(buffer)
}

func appendText(parts api.Parts, out []byte) []byte {
	out = api.AppendTime(append(strconv.AppendInt(out, int64(parts.ID), 10), "  "...), parts.Time())
	out = strconv.AppendInt(append(out, "  datacenter="...), int64(parts.Datacenter), 10)
	out = strconv.AppendInt(append(out, " worker="...), int64(parts.Worker), 10)
	return strconv.AppendInt(append(out, " sequence="...), int64(parts.Sequence), 10)
}

func defineDecode(flags *pflag.FlagSet) action {
	layoutFlags, socket, asJSON := defineLayout(flags, "the local daemon's"), defineSocket(flags), jsonFlag(flags)
	return func(ctx context.Context, args []string) error {
		layout, err := layoutFlags.orDaemons(ctx, socket)
		if err != nil {
			return err
		}
		out := bufio.NewWriterSize(os.Stdout, outputBuffer)
		input, place, format := io.Reader(flushingReader{os.Stdin, out}), "line", appendText
		if len(args) > 0 {
			input, place = strings.NewReader(strings.Join(args, "\n")), "argument"
		}
		if *asJSON {
			format = api.Parts.AppendJSON
		}
		var complaints int
		complain := func(line int, err error) {
			if complaints++; complaints <= maxComplaints {
				_ = out.Flush() // keeps the order on a terminal; an error comes up again below
				fmt.Fprintf(os.Stderr, "snowflaked: %s %d: %v\n", place, line, err)
			}
		}
		err = idlist.Read(input, complain, func(line int, id api.ID) {
			if parts, err := layout.Decode(id); err != nil {
				complain(line, err)
			} else {
				_, _ = out.Write(append(format(parts, out.AvailableBuffer()), '\n'))
			}
		})
		switch err = errors.Join(err, out.Flush()); {
		case err != nil || complaints == 0:
			return err
		case complaints > maxComplaints:
			return fmt.Errorf("and %d more that could not be decoded", complaints-maxComplaints)
		}
		return reportedError{errors.New("not all could be decoded")}
	}
}
