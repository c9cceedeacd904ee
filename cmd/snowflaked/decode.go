package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"time"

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

// readIDs calls found for each ID in the arguments, or else in standard input, and reports on standard error.
// It flushes out, where found is expected to write.
func readIDs(layout api.PublishedLayout, args []string, out *bufio.Writer, found func(id uint64, unixMs int64)) error {
	complaints := 0
	scanner := idlist.New(layout, time.Now, idlist.Handler{Found: found, Mangled: func(place string, err error) {
		if complaints++; complaints <= maxComplaints {
			_ = out.Flush() // keeps the order on a terminal; an error comes up again below
			fmt.Fprintf(os.Stderr, "snowflaked: %s: %v\n", place, err)
		}
	}})
	var err error
	if len(args) > 0 {
		scanner.ReadArguments(args)
	} else {
		err = scanner.Read(flushingReader{os.Stdin, out})
	}
	if err = cmp.Or(err, out.Flush()); err != nil {
		return err
	}
	for _, note := range scanner.Notes() {
		fmt.Fprintln(os.Stderr, "snowflaked:", note)
	}
	switch {
	case complaints > maxComplaints:
		return fmt.Errorf("and %d more that could not be decoded", complaints-maxComplaints)
	case complaints > 0:
		return reportedError{errors.New("not all could be decoded")}
	case scanner.Found() == 0:
		return fmt.Errorf("found no ID of layout %s", layout)
	}
	return nil
}

// publishedOrDaemons is orDaemons for commands that only read IDs, and so take layouts that cannot be served.
func (l *layoutFlags) publishedOrDaemons(ctx context.Context, socket *socketFlag) (api.PublishedLayout, error) {
	if *l == (layoutFlags{}) {
		layout, err := l.orDaemons(ctx, socket)
		return layout.Published(), err
	}
	layout, err := api.ParsePublishedLayout(l.fields, l.epoch, l.tick)
	return layout, asUsage(err)
}

// shownFields returns datacenter, worker and sequence, unless the layout has names of its own.
func shownFields(layout api.PublishedLayout) []api.Field {
	usual := []api.Field{{Name: "datacenter"}, {Name: "worker"}, {Name: "sequence"}}
	for _, field := range layout.Fields() {
		i := slices.IndexFunc(usual, func(f api.Field) bool { return f.Name == field.Name })
		if i < 0 {
			return layout.Fields()
		}
		usual[i] = field
	}
	return usual
}

func appendDecodedText(out []byte, id uint64, unixMs int64, fields []api.Field) []byte {
	out = append(strconv.AppendUint(out, id, 10), "  "...)
	out = append(api.AppendTime(out, time.UnixMilli(unixMs)), ' ')
	for _, field := range fields {
		out = append(append(out, ' '), field.Name...)
		out = strconv.AppendUint(append(out, '='), field.Of(id), 10)
	}
	return append(out, '\n')
}

// appendDecodedJSON is written out because decoding a large file spends most of its time here.
func appendDecodedJSON(out []byte, id uint64, unixMs int64, fields []api.Field) []byte {
	out = strconv.AppendUint(append(out, `{"id":"`...), id, 10)
	out = api.AppendTime(append(out, `","time":"`...), time.UnixMilli(unixMs))
	out = strconv.AppendInt(append(out, `","unix_ms":`...), unixMs, 10)
	for _, field := range fields {
		out = append(append(out, `,"`...), field.Name...)
		out = strconv.AppendUint(append(out, `":`...), field.Of(id), 10)
	}
	return append(out, "}\n"...)
}

func defineDecode(flags *pflag.FlagSet) action {
	layoutFlags, socket, asJSON := defineLayout(flags, "the local daemon's"), defineSocket(flags), jsonFlag(flags)
	return func(ctx context.Context, args []string) error {
		layout, err := layoutFlags.publishedOrDaemons(ctx, socket)
		if err != nil {
			return err
		}
		out, fields, format := bufio.NewWriterSize(os.Stdout, outputBuffer), shownFields(layout), appendDecodedText
		if *asJSON {
			format = appendDecodedJSON
		}
		return readIDs(layout, args, out, func(id uint64, unixMs int64) {
			_, _ = out.Write(format(out.AvailableBuffer(), id, unixMs, fields)) // readIDs reports the error
		})
	}
}
