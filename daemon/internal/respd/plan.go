package respd

import (
	"math"
	"strconv"
	"strings"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/counter"
	"snowflaked/daemon/internal/sequence"
)

// Counter commands, from their arguments to operations. The errors are worded as Redis's are,
// because client libraries match on them.

type planner = func(*script, [][]byte) *api.Refusal

var errNotInteger = api.Refuse(api.BadRequest, "value is not an integer or out of range")

// parseInteger is as strict as Redis: "+1" or "01" could not be read back as it was written.
func parseInteger(word []byte) (int64, *api.Refusal) {
	var canonical [20]byte
	n, err := strconv.ParseInt(string(word), 10, 64)
	if err != nil || string(strconv.AppendInt(canonical[:0], n, 10)) != string(word) {
		return 0, errNotInteger
	}
	return n, nil
}

func planEach(kind counter.Kind) planner {
	return func(p *script, args [][]byte) *api.Refusal {
		for _, name := range args[1:] {
			if refusal := p.addOp(counter.Op{Kind: kind}, name); refusal != nil {
				return refusal
			}
		}
		return nil
	}
}

func planAdd(sign int64) planner {
	return func(p *script, args [][]byte) (refusal *api.Refusal) {
		by := int64(1)
		if len(args) > 2 {
			if by, refusal = parseInteger(args[2]); refusal != nil {
				return refusal
			}
		}
		if sign < 0 && by == math.MinInt64 {
			return api.Refuse(api.BadRequest, "decrement would overflow")
		}
		return p.addOp(counter.Op{Kind: counter.Add, Value: sign * by}, args[1])
	}
}

func planRename(p *script, args [][]byte) *api.Refusal {
	if refusal := counter.CheckName(args[2]); refusal != nil {
		return refusal
	}
	p.names, p.nameBytes = p.names+1, p.nameBytes+len(args[2])
	return p.addOp(counter.Op{Kind: counter.Rename, To: string(args[2])}, args[1])
}

func planFloor(p *script, args [][]byte) *api.Refusal {
	floor, refusal := parseInteger(args[2])
	if refusal != nil {
		return refusal
	}
	if floor < 0 {
		return api.Refuse(api.BadRequest, "a sequence's floor cannot be negative")
	}
	p.hasFloor = true
	return p.addOp(sequence.Floor("", floor), args[1])
}

// timeUnit is one of the ways in which an expiry is given.
type timeUnit struct {
	ms   int64
	flag counter.Flags
}

var (
	seconds          = timeUnit{1000, counter.ExpireIn}
	milliseconds     = timeUnit{1, counter.ExpireIn}
	unixSeconds      = timeUnit{1000, counter.ExpireAt}
	unixMilliseconds = timeUnit{1, counter.ExpireAt}

	setUnits         = map[string]timeUnit{"EX": seconds, "PX": milliseconds, "EXAT": unixSeconds, "PXAT": unixMilliseconds}
	setFlags         = map[string]counter.Flags{"NX": counter.IfAbsent, "XX": counter.IfPresent, "GET": counter.ReturnOld, "KEEPTTL": counter.KeepExpiry}
	expireConditions = map[string]counter.Flags{"NX": counter.IfAbsent, "XX": counter.IfPresent, "GT": counter.IfLater, "LT": counter.IfSooner}
)

func (u timeUnit) setExpiry(op *counter.Op, word, command []byte) *api.Refusal {
	n, refusal := parseInteger(word)
	if refusal != nil {
		return refusal
	}
	limitMs := int64(math.MaxInt64)
	if u.flag == counter.ExpireIn {
		limitMs -= time.Now().UnixMilli()
	}
	if n > limitMs/u.ms || n < math.MinInt64/u.ms || n <= 0 && op.Kind == counter.Set {
		return api.Refuse(api.BadRequest, "invalid expire time in '%s' command", strings.ToLower(string(command)))
	}
	op.ExpiryMs, op.Flags = n*u.ms, op.Flags|u.flag
	return nil
}

func (p *script) addSet(op counter.Op, name, value []byte) (refusal *api.Refusal) {
	if op.Value, refusal = parseInteger(value); refusal != nil {
		return refusal
	}
	return p.addOp(op, name)
}

func planSetWith(flags counter.Flags) planner {
	return func(p *script, args [][]byte) *api.Refusal {
		return p.addSet(counter.Op{Kind: counter.Set, Flags: flags}, args[1], args[2])
	}
}

func planSetExpiring(unit timeUnit) planner {
	return func(p *script, args [][]byte) *api.Refusal {
		op := counter.Op{Kind: counter.Set}
		if refusal := unit.setExpiry(&op, args[2], args[0]); refusal != nil {
			return refusal
		}
		return p.addSet(op, args[1], args[3])
	}
}

func planSet(p *script, args [][]byte) *api.Refusal {
	op := counter.Op{Kind: counter.Set}
	var unit timeUnit
	var expiry []byte
	for i := 3; i < len(args); i++ {
		option := upper(args[i])
		if named, ok := setUnits[option]; ok && i+1 < len(args) && (unit == named || unit == timeUnit{}) {
			unit, expiry, i = named, args[i+1], i+1
		} else if flag, ok := setFlags[option]; ok {
			op.Flags |= flag
		} else {
			return errSyntax
		}
	}
	if op.Flags.Has(counter.IfAbsent|counter.IfPresent) || op.Flags.Has(counter.KeepExpiry) && unit.ms != 0 {
		return errSyntax
	}
	if unit.ms != 0 {
		if refusal := unit.setExpiry(&op, expiry, args[0]); refusal != nil {
			return refusal
		}
	}
	return p.addSet(op, args[1], args[2])
}

func planExpire(unit timeUnit) planner {
	return func(p *script, args [][]byte) *api.Refusal {
		op := counter.Op{Kind: counter.Expire}
		for _, option := range args[3:] {
			flag, ok := expireConditions[upper(option)]
			if !ok {
				return api.Refuse(api.BadRequest, "Unsupported option %.40s", option)
			}
			op.Flags |= flag
		}
		switch {
		case op.Flags.Has(counter.IfAbsent) && op.Flags != counter.IfAbsent:
			return api.Refuse(api.BadRequest, "NX and XX, GT or LT options at the same time are not compatible")
		case op.Flags.Has(counter.IfLater | counter.IfSooner):
			return api.Refuse(api.BadRequest, "GT and LT options at the same time are not compatible")
		}
		if refusal := unit.setExpiry(&op, args[2], args[0]); refusal != nil {
			return refusal
		}
		return p.addOp(op, args[1])
	}
}
