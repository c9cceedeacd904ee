// Package zaplog sends what etcd logs through zap to the daemon's logger.
package zaplog

import (
	"maps"
	"slices"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// New returns a zap logger that writes to log. Below errors etcd's entries are demoted:
// it warns on a healthy start and on every retry, and the daemon reports outages itself.
func New(log hclog.Logger) *zap.Logger { return zap.New(core{log: log.Named("etcd")}) }

type core struct {
	log hclog.Logger
}

func (c core) demote(level zapcore.Level) hclog.Level {
	switch {
	case level >= zapcore.ErrorLevel:
		return hclog.Error
	case level >= zapcore.InfoLevel:
		return hclog.Debug
	}
	return hclog.Trace
}

func pairs(fields []zapcore.Field) []any {
	encoder := zapcore.NewMapObjectEncoder()
	for _, field := range fields {
		field.AddTo(encoder)
	}
	var args []any
	for _, key := range slices.Sorted(maps.Keys(encoder.Fields)) {
		args = append(args, key, encoder.Fields[key])
	}
	return args
}

func (c core) Enabled(level zapcore.Level) bool { return c.demote(level) >= c.log.GetLevel() }

func (c core) With(fields []zapcore.Field) zapcore.Core {
	return core{c.log.With(pairs(fields)...)}
}

func (c core) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c core) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	// A new member checks this before its first commit has reached the disk, and again later. The other comes back as an error.
	if entry.Message == "failed to update storage version" || entry.Message == "bootstrap failed" {
		entry.Level = zapcore.WarnLevel
	}
	c.log.Log(c.demote(entry.Level), entry.Message, pairs(fields)...)
	return nil
}

func (core) Sync() error { return nil }
