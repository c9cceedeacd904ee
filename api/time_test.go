package api_test

import (
	"strings"
	"testing"

	"snowflaked/api"
)

func TestTimesAreReadInTheirCommonSpellings(t *testing.T) {
	for want, spellings := range map[string][]string{
		"2024-03-01T00:00:00.000Z": {"2024-03-01", " 2024-3-1\r\n", "2024/03/01", "2024.03.01", "1 Mar 2024", "01-mar-2024", "March 1, 2024", "1709251200000"},
		"2024-03-01T09:30:00.250Z": {
			"2024-03-01T09:30:00.25Z", "2024-03-01t09:30:00.250z", "2024-03-01 09:30:00.250", "2024-03-01 09:30:00,250 UTC",
			"2024-03-01T11:30:00.250+02:00", "2024-03-01 04:30:00.25-05", "2024-03-01 15:00:00.25 +0530",
		},
	} {
		for _, text := range spellings {
			if got, err := api.ParseTime(text); err != nil || api.FormatTime(got) != want {
				t.Errorf("%q: got %v, %v; want %s", text, got, err, want)
			}
		}
	}
}

func TestDoubtfulTimesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"01/02/2024": "ambiguous", "1.2.24": "ambiguous", "1709251200": "seconds", "20240301": "a date", "1709251200000000": "microseconds",
		"-5": "before 1970", "1969-12-31": "outside", "2024-02-30": "not a time", "2024-03-01 09:30 CET": "not a time", "": "not a time",
	} {
		if got, err := api.ParseTime(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v; want %q", text, got, err, want)
		}
	}
}
