package respd

import (
	"strconv"

	"snowflaked/daemon/internal/counter"
)

// Counter commands, from their operations' results to replies.

func renderOK(out output, _ []counter.Op) { out.ok() }

func renderValue(out output, ops []counter.Op) { out.integer(ops[0].Result.Value) }

func renderText(out output, ops []counter.Op) {
	if result := ops[0].Result; result.Existed {
		out.bulkInt(result.Value)
	} else {
		out.null()
	}
}

func renderTexts(out output, ops []counter.Op) {
	out.array(len(ops))
	for i := range ops {
		renderText(out, ops[i:])
	}
}

func renderSet(out output, ops []counter.Op) {
	switch {
	case ops[0].Flags.Has(counter.ReturnOld):
		renderText(out, ops)
	case ops[0].Result.Changed:
		out.ok()
	default:
		out.null()
	}
}

func renderChanged(out output, ops []counter.Op) {
	if ops[0].Result.Changed {
		out.integer(1)
	} else {
		out.integer(0)
	}
}

func renderExisted(out output, ops []counter.Op) {
	var count int64
	for i := range ops {
		if ops[i].Result.Existed {
			count++
		}
	}
	out.integer(count)
}

func renderType(out output, ops []counter.Op) {
	kind := "none"
	if ops[0].Result.Existed {
		kind = "string"
	}
	out.simple(kind)
}

func renderLength(out output, ops []counter.Op) {
	length := 0
	if result := ops[0].Result; result.Existed {
		length = len(strconv.FormatInt(result.Value, 10))
	}
	out.integer(int64(length))
}

func renderTTL(unit timeUnit) func(output, []counter.Op) {
	return func(out output, ops []counter.Op) {
		switch result := ops[0].Result; {
		case !result.Existed:
			out.integer(-2)
		case result.Value < 0:
			out.integer(-1)
		default:
			out.integer((result.Value + unit.ms/2) / unit.ms)
		}
	}
}
