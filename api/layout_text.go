package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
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
// It accepts only layouts that a daemon can serve; ParsePublishedLayout accepts others too.
func ParseLayout(fields, epoch, tick string) (Layout, error) {
	published, err := ParsePublishedLayout(fields, epoch, tick)
	if err != nil {
		return Layout{}, err
	}
	layout, err := published.servable()
	if err != nil {
		return Layout{}, fmt.Errorf("layout %.80q can be decoded but not served: %w", published.fieldList(), err)
	}
	return layout, nil
}

// ParsePublishedLayout is ParseLayout for any field list of up to 64 bits that has a time field.
func ParsePublishedLayout(fields, epoch, tick string) (PublishedLayout, error) {
	base := presets[0]
	fields = strings.ToLower(strings.TrimSpace(fields))
	if strings.Contains(fields, ":") {
		base.fields = fields
	} else if i := slices.Index(LayoutNames(), cmp.Or(fields, base.name)); i >= 0 {
		base = presets[i]
	} else {
		return PublishedLayout{}, fmt.Errorf("no layout is named %.40q; use one of %s, or fields such as %s",
			fields, strings.Join(LayoutNames(), ", "), base.fields)
	}
	layout := PublishedLayout{clock: Layout{epochMs: base.epochMs, tickMs: base.tickMs}}
	if err := layout.setFields(base.fields); err != nil {
		return PublishedLayout{}, fmt.Errorf("layout %.80q: %w", base.fields, err)
	}
	if strings.TrimSpace(epoch) != "" {
		start, err := ParseTime(epoch)
		if err != nil {
			return PublishedLayout{}, fmt.Errorf("epoch: %w", err)
		}
		if start.Nanosecond()%int(time.Millisecond) != 0 {
			return PublishedLayout{}, fmt.Errorf("epoch %q is finer than a millisecond", epoch)
		}
		layout.clock.epochMs = start.UnixMilli()
	}
	if tick = strings.ToLower(strings.ReplaceAll(tick, " ", "")); tick != "" {
		length, err := time.ParseDuration(tick)
		if err != nil || length < time.Millisecond || length > time.Second || length%time.Millisecond != 0 {
			return PublishedLayout{}, fmt.Errorf("tick %.40q must be whole milliseconds from 1ms to 1s, such as 10ms", tick)
		}
		layout.clock.tickMs = length.Milliseconds()
	}
	return layout, nil
}

// fieldName keeps a name safe to print, also as a key in JSON.
var fieldName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,31}$`)

func (l *PublishedLayout) setFields(list string) error {
	items, total := strings.Split(list, ","), 0
	slices.Reverse(items) // shifts count from the low field
	for _, item := range items {
		name, width, _ := strings.Cut(item, ":")
		name = strings.Join(strings.Fields(strings.ReplaceAll(name, "-", " ")), "_")
		bits, err := strconv.Atoi(strings.TrimSpace(width))
		switch {
		case !fieldName.MatchString(name) || name == "id" || name == "unix_ms":
			return fmt.Errorf("%.40q cannot name a field; use a word such as time, worker or sequence", name)
		case err != nil || bits < 1 || bits > 63:
			return fmt.Errorf("%s needs a width of 1 to 63 bits, as in %s:10", name, name)
		case total+bits > 64:
			return errors.New("the fields add up to more than 64 bits")
		}
		next := Field{Name: name, field: field{bits: uint8(bits), shift: uint8(total)}}
		if slices.ContainsFunc(l.fields, next.repeats) {
			return fmt.Errorf("%s appears twice", name)
		}
		if next.isTime() {
			l.clock.time = next.field
		}
		l.fields = slices.Insert(l.fields, 0, next)
		total += bits
	}
	if l.clock.time.bits == 0 {
		return errors.New("the time field is missing")
	}
	return nil
}

func (l *Layout) fieldsByName() map[string]*field {
	return map[string]*field{"time": &l.time, "datacenter": &l.datacenter, "worker": &l.worker, "sequence": &l.sequence}
}

// servable returns the layout as a daemon would use it, or the reason why none can.
func (l PublishedLayout) servable() (Layout, error) {
	layout := l.clock
	known := layout.fieldsByName()
	for _, f := range l.fields {
		if known[f.Name] == nil {
			return Layout{}, fmt.Errorf("%q is not a field that a daemon fills; those are time, datacenter, worker and sequence", f.Name)
		}
		if !f.isTime() && f.bits > maxCountBits {
			return Layout{}, fmt.Errorf("%s has %d bits; at most %d are allowed", f.Name, f.bits, maxCountBits)
		}
		*known[f.Name] = f.field
	}
	switch {
	case !l.fields[0].isTime():
		return Layout{}, errors.New("time must come first")
	case layout.worker.bits == 0:
		return Layout{}, errors.New("the worker field is missing")
	case layout.sequence.bits == 0:
		return Layout{}, errors.New("the sequence field is missing")
	case layout.time.shift+layout.time.bits > 63:
		return Layout{}, errors.New("the fields add up to 64 bits, and a positive ID has room for 63; give time one bit less")
	}
	return layout, nil
}

func (l PublishedLayout) fieldList() string {
	items := make([]string, len(l.fields))
	for i, f := range l.fields {
		items[i] = fmt.Sprintf("%s:%d", f.Name, f.bits)
	}
	return strings.Join(items, ",")
}

// Fields returns the field list, from high bits to low.
func (l Layout) Fields() string { return l.Published().fieldList() }

// Name returns the name of the preset that equals l, or "custom".
func (l Layout) Name() string { return l.Published().name() }

func (l PublishedLayout) name() string {
	fields := l.fieldList()
	for _, p := range presets {
		if p == (preset{p.name, fields, l.clock.epochMs, l.clock.tickMs}) {
			return p.name
		}
	}
	return "custom"
}

func (l Layout) String() string { return l.Published().String() }

func (l PublishedLayout) String() string {
	return fmt.Sprintf("%s (%s, epoch %s, tick %s)", l.name(), l.fieldList(), FormatTime(l.Epoch()), l.clock.Tick())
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
