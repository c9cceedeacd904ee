package recovery

import (
	"context"
	"fmt"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/exportfile"
	"snowflaked/daemon/internal/counter"
	"snowflaked/registry/record"
)

// line is a record and its place in a request. The first is 1.
type line struct {
	exportfile.Record
	number int
}

// ImportLines implements exportfile.Cluster. It only raises, and each line takes effect whole or not at all.
// With an end line it waits for a backup.
func (o *Operator) ImportLines(ctx context.Context, header string, lines []string) (done api.Imported, err error) {
	var source exportfile.Record
	if header != "" {
		if source, err = exportfile.Parse([]byte(header)); err != nil {
			return done, api.Refuse(api.BadRequest, "the header: %v", err)
		}
	}
	var numbers, slots []line
	ended := false
	for n, text := range lines {
		switch record, err := exportfile.Parse([]byte(text)); {
		case err != nil:
			done.Problems = append(done.Problems, api.Problem{Line: n + 1, Message: err.Error()})
		case record.Type == exportfile.Counter || record.Type == exportfile.Sequence:
			numbers = append(numbers, line{record, n + 1})
		case record.Type == exportfile.Mark || record.Type == exportfile.Hold:
			slots = append(slots, line{record, n + 1})
		case record.Type == exportfile.End:
			ended = true
		}
	}
	cluster, err := o.readCluster(ctx)
	if err != nil {
		return done, asRefusal(err)
	}
	if err = o.importSlots(ctx, source, slots, &done); err == nil {
		err = o.importNumbers(ctx, numbers, &done)
	}
	done.Unconfirmed = ended && err == nil && o.awaitBackup(ctx)
	if done.Era = cluster.Era.ID; err == nil && o.Registry.Seen().Era != done.Era {
		err = exportfile.ErrLoss
	}
	return done, asRefusal(err)
}

func (o *Operator) importNumbers(ctx context.Context, lines []line, done *api.Imported) error {
	ops := make([]counter.Op, len(lines))
	for i, line := range lines {
		known := record.Counter{CounterKey: record.CounterKey{Name: line.Name}, Value: line.Value}
		if line.Type == exportfile.Sequence {
			known.Space = record.Sequences
		}
		if !line.Expires.IsZero() {
			known.ExpiresMs = max(line.Expires.UnixMilli(), 1)
		}
		ops[i] = counter.RaiseTo(known)
	}
	mayBeLost := o.Views.Latest().FrozenByLoss() // the freeze can end before the answer comes
	if err := o.Counters.DoAll(ctx, ops); err != nil {
		return err
	}
	// Hosts here may hold blocks of numbers that the other cluster has handed out.
	floors, firstFloor := map[string]int64{}, 0
	for i, op := range ops {
		isSequence := op.Key.Space == record.Sequences
		switch {
		case op.Result.Refusal != nil:
			done.Problems = append(done.Problems, api.Problem{Line: lines[i].number, Message: op.Result.Refusal.Message})
		case !op.Result.Changed:
			done.Unchanged++
		case isSequence:
			done.Sequences++
		default:
			done.Counters++
		}
		if isSequence && (op.Result.Existed || mayBeLost) {
			if len(floors) == 0 {
				firstFloor = lines[i].number
			}
			floors[op.Key.Name] = max(floors[op.Key.Name], op.Value)
		}
	}
	if refusal := o.Sequences.Bind(ctx, floors); refusal != nil {
		done.Problems = append(done.Problems, api.Problem{Line: firstFloor, Message: "for the sequences from here on, " + refusal.Message})
	}
	return nil
}

func (o *Operator) importSlots(ctx context.Context, source exportfile.Record, lines []line, done *api.Imported) error {
	if len(lines) == 0 {
		return nil
	}
	cluster, err := o.readCluster(ctx)
	if err != nil {
		return err
	}
	if source.Layout != cluster.Layout { // its slots and times mean other bits here
		done.OtherLayout += len(lines)
		return nil
	}
	for _, line := range lines {
		problem, err := o.importSlot(ctx, source, line.Record, done)
		if err != nil {
			return err
		} else if problem != "" {
			done.Problems = append(done.Problems, api.Problem{Line: line.number, Message: problem})
		}
	}
	return nil
}

func (o *Operator) importSlot(ctx context.Context, source, line exportfile.Record, done *api.Imported) (problem string, err error) {
	if line.Slot.Datacenter >= source.Layout.Datacenters() || line.Slot.Worker >= source.Layout.Workers() {
		return fmt.Sprintf("the layout has no slot %s", line.Slot), nil
	}
	found, err := o.Registry.ReadSlots(ctx, source.Layout, []api.Slot{*line.Slot})
	if err != nil {
		return "", err
	}
	view, now := found.Slots[0], o.Now().UTC().Truncate(time.Millisecond)
	// A mark covers only what its holder had reserved so far, and a holder in another cluster goes on.
	stillInUse := line.InUse && source.ClusterID != found.Cluster.ID
	var hold *record.Hold
	if stillInUse {
		hold = new(record.ImportedHold(line.Host, source.ClusterID, now, line.Until))
	} else if line.Type == exportfile.Hold {
		hold = &record.Hold{Holder: record.Holder{Host: line.Host, Since: now, Note: line.Note}}
	}
	if view.InUse(now.UnixMilli()) {
		if hold == nil && line.Until.UnixMilli() <= view.UntilMs() {
			done.Unchanged++
			return "", nil
		}
		return fmt.Sprintf("slot %s is taken in the export, but %q uses it here, so their IDs can collide; stop that daemon and import again", view.Slot, view.Mark.Host), nil
	}
	raised, held, err := o.Registry.RaiseSlot(ctx, found.Cluster, view, record.Mark{Until: line.Until.UTC(), Host: line.Host, Clock: now}, hold)
	if err != nil {
		return "", err
	}
	if raised {
		done.Marks++
	}
	if held {
		done.Holds++
	}
	if held && stillInUse {
		done.StillInUse++
	}
	if !raised && !held {
		done.Unchanged++
	}
	return "", nil
}
