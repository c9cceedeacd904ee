package api_test

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"snowflaked/api"
)

const large api.ID = 1050118621198921729

func TestIDIsAStringInJSONAndReadsBothForms(t *testing.T) {
	if text, err := json.Marshal(map[api.ID]api.ID{7: large}); err != nil || string(text) != `{"7":"1050118621198921729"}` {
		t.Errorf("got %s, %v", text, err)
	}
	var ids []api.ID
	if err := json.Unmarshal([]byte(`["1050118621198921729", 1050118621198921729, null]`), &ids); err != nil || ids[0] != large || ids[1] != large || ids[2] != 0 {
		t.Errorf("got %v, %v", ids, err)
	}
	for _, bad := range []string{`1.05e18`, `"x"`, `-1`, `""`, `true`} {
		if json.Unmarshal([]byte(bad), new(api.ID)) == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}

func TestIDWorksWithDatabaseSQL(t *testing.T) {
	if value, err := driver.DefaultParameterConverter.ConvertValue(large); err != nil || value != int64(large) {
		t.Errorf("stored as %#v, %v", value, err)
	}
	for _, column := range []driver.Value{int64(large), uint64(large), large.String(), []byte(large.String())} {
		var read sql.Null[api.ID]
		if err := read.Scan(column); err != nil || read.V != large {
			t.Errorf("%T read as %v, %v", column, read, err)
		}
	}
	if new(api.ID).Scan(float64(large)) == nil {
		t.Error("a rounded ID was accepted")
	}
}

func TestParseIDNamesTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"1.05E+18": "floating-point", "1050118621198921700.0": "floating-point", "-4": "negative", "-99999999999999999999": "negative",
		"9223372036854775808": "63 bits", "0x1f": "not an ID", "": "not an ID",
	} {
		if _, err := api.ParseID(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestRefusalSurvivesTheWire(t *testing.T) {
	sent := api.Refuse(api.ClockBehind, "the clock is behind; wait").Lasting(16 * time.Millisecond)
	err := fmt.Errorf("drawing: %w", api.ParseRefusal(sent.Error()))
	if !errors.Is(err, api.ClockBehind) || errors.Is(err, api.NoSlot) || api.AsRefusal(err).RetryAfter() != 16*time.Millisecond {
		t.Errorf("got %v, lasting %s", err, api.AsRefusal(err).RetryAfter())
	}
}
