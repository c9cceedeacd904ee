package exportfile

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"snowflaked/api"
)

// Cluster is a daemon, or etcd itself.
type Cluster interface {
	// ExportPage returns some lines and the cursor of the next. The first cursor, and the one after the last, is "0".
	ExportPage(ctx context.Context, cursor string) (lines, next string, err error)
	// ImportLines applies lines of the file that has the given header line, or "" if it has none.
	ImportLines(ctx context.Context, header string, lines []string) (api.Imported, error)
}

// Export writes a cluster's file, and tells progress how many lines it has written.
func Export(ctx context.Context, cluster Cluster, out io.Writer, progress func(lines int)) error {
	for cursor, count := "0", 0; ; {
		lines, next, err := cluster.ExportPage(ctx, cursor)
		if err != nil {
			return err
		}
		if _, err := io.WriteString(out, lines); err != nil {
			return err
		}
		count += strings.Count(lines, "\n")
		progress(count)
		if cursor = next; cursor == "0" {
			return nil
		}
	}
}

// A batch fits one request to the daemon.
const (
	maxLineBytes  = 8 << 10
	maxBatchBytes = 40 << 10
	maxBatchLines = 800
	// maxProblems ends the import of something that is plainly no export.
	maxProblems = 100
)

func asUTF8(in io.Reader) io.Reader {
	return transform.NewReader(in, unicode.BOMOverride(transform.Nop))
}

// PeekHeader returns a file's header, or the zero Record, and a reader of the whole file.
func PeekHeader(in io.Reader) (Record, io.Reader) {
	whole := bufio.NewReaderSize(asUTF8(in), maxLineBytes)
	start, _ := whole.Peek(maxLineBytes) // a shorter file is no error, and Import meets any other
	first, _, _ := bytes.Cut(bytes.TrimSpace(start), []byte{'\n'})
	if header, err := Parse(first); err == nil && header.Type == Header {
		return header, whole
	}
	return Record{}, whole
}

// ReadMarks returns a file's marks. It stops at the first counter or sequence, as those come after them.
func ReadMarks(in io.Reader) (marks []Record, err error) {
	lines := bufio.NewScanner(asUTF8(in))
	for number := 1; lines.Scan(); number++ {
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		switch record, err := Parse(line); {
		case err != nil:
			return nil, fmt.Errorf("line %d: %w", number, err)
		case record.Type == Mark:
			marks = append(marks, record)
		case record.Type != Header && record.Type != Hold:
			return marks, nil
		}
	}
	return nil, cmp.Or(lines.Err(), errors.New("the export is cut short"))
}

// importer is one run of Import.
type importer struct {
	era     string
	cluster Cluster
	total   api.Imported
	header  string
	// open is set between a header and its end.
	open       bool
	lines      []string
	numbers    []int
	batchBytes int
}

// Import applies every line that it can, and lists the others among the result's Problems.
func Import(ctx context.Context, cluster Cluster, in io.Reader, progress func(lines int)) (api.Imported, error) {
	im := importer{cluster: cluster, total: api.Imported{Problems: []api.Problem{}}}
	reader := bufio.NewReaderSize(asUTF8(in), maxLineBytes)
	number, empty := 0, true
	for {
		line, tooLong, err := reader.ReadLine()
		if errors.Is(err, io.EOF) {
			break
		}
		number++
		if tooLong {
			im.complain(number, fmt.Sprintf("it is longer than %d bytes", maxLineBytes))
			for more := true; more && err == nil; {
				_, more, err = reader.ReadLine()
			}
			line = nil
		}
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) > 0 && err == nil {
			empty, err = false, im.take(ctx, number, line)
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return im.total, err
		}
		if len(im.total.Problems) >= maxProblems {
			return im.total, errors.Join(fmt.Errorf("stopped at line %d, after %d lines that could not be applied", number, maxProblems), im.flush(ctx))
		}
		progress(number)
	}
	if empty && len(im.total.Problems) == 0 {
		return im.total, errors.New("standard input is empty; give it the output of snowflaked export")
	}
	im.checkEnded(number)
	if err := im.flush(ctx); err != nil {
		return im.total, err
	}
	end, _ := Append(nil, Record{Type: End}) // nothing in it can fail
	confirmed, err := im.send(ctx, "", []string{string(bytes.TrimSpace(end))})
	im.total.Unconfirmed = confirmed.Unconfirmed
	return im.total, err
}

func (im *importer) complain(number int, message string) {
	im.total.Problems = append(im.total.Problems, api.Problem{Line: number, Message: message})
}

func (im *importer) checkEnded(number int) {
	if im.open {
		im.complain(number, `the export is cut short here: its last line, {"type":"end"}, is missing`)
	}
}

func (im *importer) take(ctx context.Context, number int, line []byte) error {
	record, err := Parse(line)
	switch {
	case errors.Is(err, ErrNewerFormat):
		return fmt.Errorf("line %d: %w", number, err)
	case err != nil:
		im.complain(number, err.Error())
	case record.Type == Header || record.Type == End:
		if err := im.flush(ctx); err != nil {
			return err
		}
		if record.Type == Header {
			im.checkEnded(number)
			im.header = string(line)
		}
		im.open = record.Type == Header
	default:
		im.lines, im.numbers = append(im.lines, string(line)), append(im.numbers, number)
		if im.batchBytes += len(line); im.batchBytes >= maxBatchBytes || len(im.lines) == maxBatchLines {
			return im.flush(ctx)
		}
	}
	return nil
}

func (im *importer) flush(ctx context.Context) error {
	if len(im.lines) == 0 {
		return nil
	}
	done, err := im.send(ctx, im.header, im.lines)
	if err != nil {
		return fmt.Errorf("stopped at line %d, and it is safe to run the import again: %w", im.numbers[0], err)
	}
	total := &im.total
	total.Counters += done.Counters
	total.Sequences += done.Sequences
	total.Marks += done.Marks
	total.Holds += done.Holds
	total.Unchanged += done.Unchanged
	total.OtherLayout += done.OtherLayout
	total.StillInUse += done.StillInUse
	for _, problem := range done.Problems {
		im.complain(im.numbers[min(max(problem.Line, 1), len(im.numbers))-1], problem.Message)
	}
	im.lines, im.numbers, im.batchBytes = im.lines[:0], im.numbers[:0], 0
	return nil
}

// ErrLoss means that lines which had been applied may be gone.
var ErrLoss = errors.New("etcd lost data during the import; run it again")

// send fails if etcd has lost history since the last lines, as no host need have had them yet.
func (im *importer) send(ctx context.Context, header string, lines []string) (api.Imported, error) {
	done, err := im.cluster.ImportLines(ctx, header, lines)
	if im.era = cmp.Or(im.era, done.Era); err == nil && done.Era != im.era {
		err = ErrLoss
	}
	return done, err
}
