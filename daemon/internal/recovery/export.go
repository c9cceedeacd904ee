package recovery

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/exportfile"
	"snowflaked/daemon/internal/tally"
	"snowflaked/registry"
	"snowflaked/registry/counters"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/record"
)

// keepHistoryFor is how long a reader of an export may pause before etcd may be compacted.
const keepHistoryFor = time.Minute

// exportCursor is all the state of an export, so the daemon keeps none.
type exportCursor struct {
	Era      string          `json:"era"`
	Revision int64           `json:"revision"`
	Space    record.Space    `json:"space"`
	At       registry.Cursor `json:"at"`
}

var errExportOvertaken = api.Refuse(api.BadRequest, "etcd was compacted or restored during the export, so it would not be one consistent copy; run it again")

// ExportPage implements exportfile.Cluster. Every page is read at the revision of the first.
func (o *Operator) ExportPage(ctx context.Context, cursor string) (lines, next string, err error) {
	if err := o.Ready(ctx); err != nil {
		return "", "", asRefusal(err)
	}
	if last := o.historyKeptAt.Load(); last == nil || time.Since(*last) > keepHistoryFor/4 {
		o.historyKeptAt.Store(new(time.Now()))
		_ = o.Registry.KeepHistory(ctx, keepHistoryFor) // a full etcd must still be exported
	}
	var records []exportfile.Record
	var at exportCursor
	if cursor == "0" {
		records, at, err = o.firstPage(ctx)
	} else if at, err = parseCursor(cursor); err == nil {
		records, at, err = exportNumbers(ctx, o.Registry, at)
	}
	if err != nil {
		return "", "", asRefusal(err)
	}
	if at.Space > record.Sequences {
		records, next = append(records, exportfile.Record{Type: exportfile.End}), "0"
	} else {
		text, _ := json.Marshal(at) // nothing in it can fail
		next = base64.RawURLEncoding.EncodeToString(text)
	}
	var out []byte
	for _, record := range records {
		if out, err = exportfile.Append(out, record); err != nil {
			return "", "", err
		}
	}
	return string(out), next, nil
}

func parseCursor(cursor string) (at exportCursor, err error) {
	text, err := base64.RawURLEncoding.DecodeString(cursor)
	if errors.Join(err, json.Unmarshal(text, &at)) != nil || at.Revision <= 0 || at.Space > record.Sequences {
		return at, api.Refuse(api.BadRequest, "invalid cursor; start again from 0")
	}
	return at, nil
}

func (o *Operator) firstPage(ctx context.Context) ([]exportfile.Record, exportCursor, error) {
	fleet, err := o.readFleet(ctx)
	return exportSlots(fleet, o.Now()), firstCursor(fleet), err
}

func firstCursor(fleet record.Snapshot) exportCursor {
	return exportCursor{Era: fleet.Cluster.Era.ID, Revision: fleet.Cluster.Revision}
}

// exportSlots returns the header, the marks and the holds.
func exportSlots(fleet record.Snapshot, now time.Time) []exportfile.Record {
	header := exportfile.Record{Type: exportfile.Header, Format: exportfile.Format, ClusterID: fleet.Cluster.ID, Layout: fleet.Cluster.Layout, Made: now.UTC().Truncate(time.Second)}
	if frozen := fleet.Cluster.Era.Frozen; frozen != nil && !tally.NeedsSkip(*frozen) {
		header.Final, header.Moving = true, frozen.Moving
	}
	records := []exportfile.Record{header}
	for _, view := range fleet.Slots {
		if view.MarkVersion.Exists() && !view.Unreadable {
			inUse := view.InUse(now.UnixMilli())
			records = append(records, exportfile.Record{Type: exportfile.Mark, Slot: &view.Slot, Host: view.Mark.Host, Until: view.Mark.Until, InUse: inUse})
		}
		if view.Unreadable {
			view.Holder.Note = "its mark was unreadable"
		}
		if view.Held() || view.Unreadable {
			records = append(records, exportfile.Record{Type: exportfile.Hold, Slot: &view.Slot, Host: view.Holder.Host, Note: view.Holder.Note})
		}
	}
	return records
}

func exportNumbers(ctx context.Context, from *registry.Registry, at exportCursor) (records []exportfile.Record, next exportCursor, err error) {
	next = at
	page, cursor, err := counters.List(ctx, from, record.CounterKey{Space: at.Space}, at.At, at.Revision)
	if etcdconn.IsCompacted(err) {
		return nil, next, errExportOvertaken
	} else if err != nil {
		return nil, next, err
	}
	for _, counter := range page {
		if counter.Unreadable {
			return nil, next, api.Refuse(api.BadRequest, "the record of %.80q in etcd was changed by hand and holds no number; SET or DEL it, then export again", counter.Name)
		}
		line := exportfile.Record{Type: exportfile.Counter, Name: counter.Name, Value: counter.Value}
		if at.Space == record.Sequences {
			line.Type = exportfile.Sequence
		} else if counter.ExpiresMs != 0 {
			line.Expires = time.UnixMilli(counter.ExpiresMs).UTC()
		}
		records = append(records, line)
	}
	if next.At = cursor; !cursor.Done {
		return records, next, nil
	}
	next.Space, next.At = at.Space+1, registry.Cursor{}
	cluster, err := from.ReadCluster(ctx)
	if err == nil && (cluster.Era.ID != at.Era || tally.FindLoss(cluster, 0) != tally.NoEvidence) {
		err = errExportOvertaken
	}
	return records, next, err
}
