package idlist

import (
	"fmt"
	"math"
	"math/bits"
	"strconv"
	"time"

	"snowflaked/api"
)

// report counts what the user is told at the end.
type report struct {
	unit                   string // line or argument
	ids, linesWithNone     int
	future, skipped, small tally
	firstAhead             time.Duration

	// Rounded IDs are told by their last digits, which a few true IDs share by chance.
	bySpreadsheet, byPrintedFloat, byExactFloat evidence
	lowField                                    api.Field
	// A long ID that ends in .0 came from a float, unless one of them has digits that a float cannot have.
	zeroFractions tally
	beyondFloat   bool
}

// tally counts numbers of one kind and keeps the first.
type tally struct {
	count, line int
	first       uint64
}

type evidence struct {
	tally
	byChance float64 // the count to expect if no ID was rounded
}

func newReport(layout api.PublishedLayout) report {
	r := report{unit: "line"}
	// A worker's number is the same in many IDs, so its trailing zeros prove nothing.
	if fields := layout.Fields(); len(fields) > 0 && fields[len(fields)-1].Name == "sequence" {
		r.lowField = fields[len(fields)-1]
	}
	return r
}

func (t *tally) add(line int, value uint64) {
	if t.count == 0 {
		t.line, t.first = line, value
	}
	t.count++
}

func (r *report) count(line int, id uint64, aheadMs int64) {
	const toleratedMs = 60_000
	r.ids++
	if aheadMs > toleratedMs {
		if r.future.count == 0 {
			r.firstAhead = time.Duration(min(aheadMs, 200*yearMs)) * time.Millisecond
		}
		r.future.add(line, id)
	}
	r.lookForRounding(line, id)
}

func (r *report) lookForRounding(line int, id uint64) {
	// A spreadsheet keeps 15 digits. IDs often end in zero bits, so each zero digit has a chance of up to one in five.
	unit, odds := uint64(1), 1.0
	for rest := id / 1e15; rest > 0; rest /= 10 {
		unit, odds = unit*10, odds*5
	}
	r.bySpreadsheet.byChance += 1 / odds
	if unit > 1 && id%unit == 0 {
		r.bySpreadsheet.add(line, id)
	}

	// A float keeps 53 bits. It is printed either exactly, or with the fewest digits that identify it and then zeros.
	lostBits := bits.Len64(id) - 53
	if lostBits <= 0 {
		return
	}
	chance := 1 / float64(uint64(1)<<lostBits)
	r.byExactFloat.byChance += chance
	r.byPrintedFloat.byChance += chance
	if bits.TrailingZeros64(id) >= lostBits {
		// Many generators start each tick at sequence 0, which loses nothing in a float.
		if r.lowField.Of(id) != 0 {
			r.byExactFloat.add(line, id)
		}
	} else if isPrintedFloat(id) {
		r.byPrintedFloat.add(line, id)
	}
}

func (r *report) countZeroFraction(line int, id uint64) {
	if lostBits := bits.Len64(id) - 53; lostBits > 0 {
		r.zeroFractions.add(line, id)
		r.beyondFloat = r.beyondFloat || bits.TrailingZeros64(id) < lostBits && !isPrintedFloat(id)
	}
}

func isPrintedFloat(id uint64) bool {
	return id%10 == 0 && strconv.FormatFloat(float64(id), 'f', -1, 64) == strconv.FormatUint(id, 10)
}

// isConvincing reports whether chance would give so high a count less than about once in a hundred inputs, by the Chernoff bound.
func (e evidence) isConvincing() bool {
	const threshold = 3.5
	count := float64(e.count)
	return count > e.byChance && count*math.Log(count/e.byChance)-count+e.byChance > threshold
}

func (r *report) place(line int) string { return r.unit + " " + strconv.Itoa(line) }

func (r *report) notes() []string {
	var notes []string
	note := func(t tally, what, advice string) {
		if t.count > 0 {
			notes = append(notes, fmt.Sprintf("warning: %d %s, first %d (%s); %s", t.count, what, t.first, r.place(t.line), advice))
		}
	}
	const (
		lost    = "the time is about right, but the low fields may not be; export IDs as text"
		byFloat = "ID(s) look rounded by a floating-point number, as in JavaScript"
	)
	switch {
	case r.bySpreadsheet.isConvincing() && r.bySpreadsheet.count >= r.byPrintedFloat.count:
		note(r.bySpreadsheet.tally, "ID(s) look rounded to 15 digits by a spreadsheet", lost)
	case r.byPrintedFloat.isConvincing():
		note(r.byPrintedFloat.tally, byFloat, lost)
	case r.byExactFloat.count > 1 && r.byExactFloat.isConvincing():
		note(r.byExactFloat.tally, byFloat, lost)
	case !r.beyondFloat:
		note(r.zeroFractions, byFloat, lost)
	}
	note(r.future, "ID(s) are from the future", "it is "+spell(r.firstAhead)+" ahead, so check the layout, the epoch's time zone and the clocks")
	note(r.small, "ID(s) are small enough to be other numbers", "they were read because their lines hold no likelier ID")
	note(r.skipped, "number(s) fit the layout but were skipped as times or other values", "to decode one, give it alone, and check the layout")
	if r.linesWithNone > 0 {
		notes = append(notes, fmt.Sprintf("%d line(s) had no ID", r.linesWithNone))
	}
	return notes
}

func spell(d time.Duration) string {
	const day = 24 * time.Hour
	if d >= 2*day {
		return fmt.Sprintf("at least %d days", d/day)
	}
	return d.Round(time.Second).String()
}
