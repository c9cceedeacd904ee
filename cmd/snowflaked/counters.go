package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"snowflaked/api"
	"snowflaked/api/client"
)

// tally is one run of the counter or sequence command.
type tally struct {
	*client.Client
	out    *bufio.Writer
	asJSON bool
	name   string
	number int64
}

// verb is what follows "counter" or "sequence": then comes a name or pattern, then perhaps a number.
type verb struct {
	minArgs, maxArgs int
	run              func(context.Context, *tally) error
}

func defineTally(flags *pflag.FlagSet, verbs map[string]verb) action {
	socket, asJSON := defineSocket(flags), jsonFlag(flags)
	return func(ctx context.Context, args []string) (err error) {
		if len(args) == 0 {
			args = []string{"list"}
		}
		chosen, known := verbs[strings.ToLower(args[0])]
		if args = args[1:]; !known || len(args) < chosen.minArgs || len(args) > chosen.maxArgs {
			return usagef("wrong arguments; see: snowflaked help %s", flags.Name())
		}
		t := &tally{Client: socket.client(briefly), out: bufio.NewWriter(os.Stdout), asJSON: *asJSON, name: "*", number: 1}
		defer t.Close()
		if len(args) > 0 {
			t.name = args[0]
		}
		if len(args) > 1 {
			if t.number, err = strconv.ParseInt(strings.TrimSpace(args[1]), 10, 64); err != nil {
				return usagef("%q is not a 64-bit integer", args[1])
			}
		}
		return errors.Join(chosen.run(ctx, t), t.out.Flush())
	}
}

func (t *tally) printValue(value int64, err error) error {
	if err != nil {
		return err
	}
	if t.asJSON {
		return json.NewEncoder(t.out).Encode(client.Entry{Name: t.name, Value: value})
	}
	_, err = fmt.Fprintln(t.out, value)
	return err
}

func (t *tally) printList(entries iter.Seq2[client.Entry, error]) error {
	for entry, err := range entries {
		switch name := entry.Name; {
		case err != nil:
		case t.asJSON:
			err = json.NewEncoder(t.out).Encode(entry)
		default:
			if name == "" || strings.ContainsAny(api.Printable(name), ` "`) {
				name = strconv.Quote(name)
			}
			if fmt.Fprintf(t.out, "%s\t%d", name, entry.Value); !entry.Expires.IsZero() {
				fmt.Fprintf(t.out, "\texpires %s", api.FormatTime(entry.Expires))
			}
			err = t.out.WriteByte('\n')
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tally) noCounter() error {
	return fmt.Errorf("there is no counter %q; see: snowflaked counter list", t.name)
}

func defineCounter(flags *pflag.FlagSet) action {
	return defineTally(flags, map[string]verb{
		"list": {0, 1, func(ctx context.Context, t *tally) error { return t.printList(t.Counters(ctx, t.name)) }},
		"incr": {1, 2, func(ctx context.Context, t *tally) error { return t.printValue(t.IncrBy(ctx, t.name, t.number)) }},
		"set": {2, 2, func(ctx context.Context, t *tally) error {
			return t.printValue(t.number, t.Set(ctx, t.name, t.number, time.Time{}))
		}},
		"del": {1, 1, func(ctx context.Context, t *tally) error {
			existed, err := t.Delete(ctx, t.name)
			if err == nil && !existed {
				err = t.noCounter()
			}
			return err
		}},
		"get": {1, 1, func(ctx context.Context, t *tally) error {
			value, exists, err := t.Get(ctx, t.name)
			if err == nil && !exists {
				err = t.noCounter()
			}
			return t.printValue(value, err)
		}},
	})
}

var globSyntax = regexp.MustCompile(`[*?[\\]`)

// reserved returns the highest number of the sequence that any host has reserved.
func (t *tally) reserved(ctx context.Context) (highest int64, exists bool, err error) {
	for entry, err := range t.Sequences(ctx, globSyntax.ReplaceAllString(t.name, `\$0`)) {
		return entry.Value, err == nil, err
	}
	return 0, false, nil
}

// raiseFloor prints the first number of the next block.
func raiseFloor(ctx context.Context, t *tally) error {
	reserved, _, err := t.reserved(ctx)
	if err == nil {
		err = t.SeqFloor(ctx, t.name, t.number)
	}
	switch {
	case err != nil:
		return err
	case max(reserved, t.number) == math.MaxInt64:
		return fmt.Errorf("the floor is stored, and sequence %q has no number left above it", t.name)
	case reserved >= t.number:
		fmt.Fprintf(os.Stderr, "the floor changed nothing in the sequence, which hosts had reserved up to %d; they may still give their numbers above %d\n", reserved, t.number)
	}
	return t.printValue(max(reserved, t.number)+1, nil)
}

func defineSequence(flags *pflag.FlagSet) action {
	return defineTally(flags, map[string]verb{
		"list":  {0, 1, func(ctx context.Context, t *tally) error { return t.printList(t.Sequences(ctx, t.name)) }},
		"floor": {2, 2, raiseFloor},
		"get": {1, 1, func(ctx context.Context, t *tally) error {
			reserved, exists, err := t.reserved(ctx)
			if err == nil && !exists {
				err = fmt.Errorf("there is no sequence %q; see: snowflaked sequence list", t.name)
			}
			return t.printValue(reserved, err)
		}},
		"next": {1, 2, func(ctx context.Context, t *tally) error {
			numbers, err := t.NextSeqN(ctx, t.name, int(t.number))
			for _, number := range numbers {
				err = t.printValue(number, err)
			}
			return err
		}},
	})
}
