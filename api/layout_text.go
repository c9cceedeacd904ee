package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

type preset struct {
	name, fields    string
	epochMs, tickMs int64
}

// The first preset is the default, and lends its epoch and tick to custom fields.
var presets = []preset{
	{"twitter", "time:41,datacenter:5,worker:5,sequence:12", 1288834974657, 1},
	{"magic", "time:41,worker:8,datacenter:2,sequence:12", 1483200000000, 1},
	{"discord", "time:41,datacenter:5,worker:5,sequence:12", 1420070400000, 1},
	{"katsubushi", "time:41,worker:10,sequence:12", 1420070400000, 1},
	{"sonyflake", "time:39,sequence:8,worker:16", 1409529600000, 10},
	{"js53", "time:41,worker:5,sequence:7", 1767225600000, 1},
}

// maxCountBits keeps every field but time within an int on all platforms.
const maxCountBits = 30

// DefaultLayout returns the twitter layout.
func DefaultLayout() Layout {
	layout, _ := ParseLayout("", "", "")
	return layout
}

// LayoutNames lists the presets.
func LayoutNames() []string {
	names := make([]string, len(presets))
	for i, p := range presets {
		names[i] = p.name
	}
	return names
}

// ParseLayout reads a preset's name or a field list such as "time:41,worker:10,sequence:12",
// an epoch (see ParseTime) and a tick such as "10ms". An empty argument takes its default.
func ParseLayout(fields, epoch, tick string) (Layout, error) {
	base := presets[0]
	fields = strings.ToLower(strings.TrimSpace(fields))
	if strings.Contains(fields, ":") {
		base.fields = fields
	} else if i := slices.Index(LayoutNames(), cmp.Or(fields, base.name)); i >= 0 {
		base = presets[i]
	} else {
		return Layout{}, fmt.Errorf("no layout is named %.40q; use one of %s, or fields such as %s",
			fields, strings.Join(LayoutNames(), ", "), base.fields)
	}
	layout := Layout{epochMs: base.epochMs, tickMs: base.tickMs}
	if err := layout.setFields(base.fields); err != nil {
		return Layout{}, fmt.Errorf("layout %.80q: %w", base.fields, err)
	}
	if strings.TrimSpace(epoch) != "" {
		start, err := ParseTime(epoch)
		if err != nil {
			return Layout{}, fmt.Errorf("epoch: %w", err)
		}
		if start.Nanosecond()%int(time.Millisecond) != 0 {
			return Layout{}, fmt.Errorf("epoch %q is finer than a millisecond", epoch)
		}
		layout.epochMs = start.UnixMilli()
	}
	if tick = strings.ToLower(strings.ReplaceAll(tick, " ", "")); tick != "" {
		length, err := time.ParseDuration(tick)
		if err != nil || length < time.Millisecond || length > time.Second || length%time.Millisecond != 0 {
			return Layout{}, fmt.Errorf("tick %.40q must be whole milliseconds from 1ms to 1s, such as 10ms", tick)
		}
		layout.tickMs = length.Milliseconds()
	}
	return layout, nil
}

type namedField struct {
	name string
	*field
}

func (l *Layout) namedFields() []namedField {
	return []namedField{{"time", &l.time}, {"datacenter", &l.datacenter}, {"worker", &l.worker}, {"sequence", &l.sequence}}
}

func (l *Layout) setFields(list string) error {
	known, total := l.namedFields(), 0
	items := strings.Split(list, ",")
	slices.Reverse(items) // shifts count from the low field
	for _, item := range items {
		name, width, _ := strings.Cut(item, ":")
		name = strings.TrimSpace(name)
		i := slices.IndexFunc(known, func(f namedField) bool { return f.name == name })
		bits, err := strconv.Atoi(strings.TrimSpace(width))
		switch {
		case i < 0:
			return fmt.Errorf("%.40q is not a field; the fields are time, datacenter, worker and sequence", name)
		case known[i].bits != 0:
			return fmt.Errorf("%s appears twice", name)
		case l.time.bits != 0:
			return errors.New("time must come first")
		case err != nil || bits < 1 || bits > 63:
			return fmt.Errorf("%s needs a width of 1 to 63 bits, as in %s:10", name, name)
		case name != "time" && bits > maxCountBits:
			return fmt.Errorf("%s has %d bits; at most %d are allowed", name, bits, maxCountBits)
		}
		*known[i].field = field{bits: uint8(bits), shift: uint8(total)}
		total += bits
	}
	for _, f := range known {
		if f.bits == 0 && f.name != "datacenter" {
			return fmt.Errorf("the %s field is missing", f.name)
		}
	}
	if total > 63 {
		return fmt.Errorf("the fields add up to %d bits; a positive 64-bit ID has room for 63", total)
	}
	return nil
}

// Fields returns the field list, from high bits to low.
func (l Layout) Fields() string {
	fields := l.namedFields()
	slices.SortFunc(fields, func(a, b namedField) int { return cmp.Compare(b.shift, a.shift) })
	var items []string
	for _, f := range fields {
		if f.bits > 0 {
			items = append(items, fmt.Sprintf("%s:%d", f.name, f.bits))
		}
	}
	return strings.Join(items, ",")
}

// Name returns the name of the preset that equals l, or "custom".
func (l Layout) Name() string {
	fields := l.Fields()
	for _, p := range presets {
		if p == (preset{p.name, fields, l.epochMs, l.tickMs}) {
			return p.name
		}
	}
	return "custom"
}

func (l Layout) String() string {
	return fmt.Sprintf("%s (%s, epoch %s, tick %s)", l.Name(), l.Fields(), FormatTime(l.Epoch()), l.Tick())
}

type layoutJSON struct {
	Name   string `json:"name"`
	Fields string `json:"fields"`
	Epoch  string `json:"epoch"`
	Tick   string `json:"tick"`
}

// MarshalJSON writes an object with name, fields, epoch and tick, or null for the zero Layout.
func (l Layout) MarshalJSON() ([]byte, error) {
	if l.IsZero() {
		return []byte("null"), nil
	}
	return json.Marshal(layoutJSON{l.Name(), l.Fields(), FormatTime(l.Epoch()), l.Tick().String()})
}

// UnmarshalJSON reads what MarshalJSON writes.
func (l *Layout) UnmarshalJSON(data []byte) error {
	var text *layoutJSON
	err := json.Unmarshal(data, &text)
	if err != nil || text == nil {
		return err
	}
	if text.Fields == "" || text.Epoch == "" || text.Tick == "" {
		return errors.New("a layout needs fields, an epoch and a tick")
	}
	*l, err = ParseLayout(text.Fields, text.Epoch, text.Tick)
	return err
}
