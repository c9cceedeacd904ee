package health

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"snowflaked/api"
)

func TestEachCauseIsLoggedOnceWhateverItsDetails(t *testing.T) {
	var text strings.Builder
	changes := ChangeLog{Log: hclog.New(&hclog.LoggerOptions{Output: &text})}
	quota := func(words string) []Condition { return []Condition{Note{Topic: "quota", Text: words}} }
	for _, c := range []struct {
		report Report
		logs   string
	}{
		{Report{}, "serving"},
		{Report{}, ""},
		{Report{Trouble: EtcdFailed{errors.New("one")}}, "degraded"},
		{Report{Trouble: EtcdFailed{errors.New("two")}}, ""},
		{Report{Refusal: ClockBehind{Gap: time.Second}}, "retry in 1s"},
		{Report{Refusal: ClockBehind{Gap: time.Hour}}, ""},
		{Report{Refusal: NoSlot{Settling{}}}, "NOSLOT"},
		{Report{Refusal: NoSlot{RacesLost{}}}, "races"},
		{Report{Refusal: NoSlot{RacesLost{}}, Warnings: quota("half full")}, "half full"},
		{Report{Refusal: NoSlot{RacesLost{}}, Warnings: quota("nearly full")}, ""},
	} {
		var status api.Status
		c.report.Describe(&status)
		text.Reset()
		changes.Note(c.report, status)
		if got := text.String(); (got == "") != (c.logs == "") || !strings.Contains(got, c.logs) {
			t.Errorf("%+v: logged %q, want %q", c.report, got, c.logs)
		}
	}
}
