package api

import "time"

// Freeze says why counters and new blocks of sequences are refused.
type Freeze struct {
	Since time.Time `json:"since"`
	Cause string    `json:"cause"`
	// LostHistory tells a freeze on evidence from one made by hand.
	LostHistory bool `json:"lost_history"`
	// Moving is set if the hosts are leaving for another cluster, which goes on with these numbers.
	Moving bool `json:"moving,omitempty"`
	// Reported names the hosts that have put back what they knew.
	Reported []string `json:"reported"`
}

// Thawed says what a thaw did.
type Thawed struct {
	// Counters and Sequences are how many the skip was added to.
	Counters  int `json:"counters"`
	Sequences int `json:"sequences"`
	// Reported names the hosts that put back what they knew, and Unheard those that did not.
	Reported []string `json:"reported"`
	Unheard  []string `json:"unheard"`
}

// Imported says what an import changed.
type Imported struct {
	Counters  int `json:"counters"`
	Sequences int `json:"sequences"`
	Marks     int `json:"marks"`
	Holds     int `json:"holds"`
	// Unchanged counts the lines for which the cluster was as high already.
	Unchanged int `json:"unchanged"`
	// OtherLayout counts the marks and holds that were left out, since they are of another layout or none.
	OtherLayout int `json:"other_layout"`
	// StillInUse counts the slots among Holds that hosts of the exporting cluster were using.
	StillInUse int `json:"still_in_use"`
	// Problems has the lines that could not be applied.
	Problems []Problem `json:"problems"`
}

// Problem is what is wrong with a line of an import. The first line is 1.
type Problem struct {
	Line    int    `json:"line"`
	Message string `json:"message"`
}
