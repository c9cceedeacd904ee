package record

// The keys and folders under a cluster's prefix that more than one package knows.
const (
	ClusterKey = "cluster"
	EraKey     = "era"
	PrunedKey  = "pruned"
	// LastFloorKey is put with every floor, so it is cheap to follow.
	LastFloorKey = "floor"
	SweepKey     = "sweep"

	BackupsFolder   = "backups/"
	CountersFolder  = "counters/"
	FloorsFolder    = "floors/"
	HistoryFolder   = "history/"
	ListFolder      = "list/"
	MarksFolder     = "marks/"
	PastFolder      = "past/"
	ReceiptsFolder  = "receipts/"
	SequencesFolder = "sequences/"
	SkipsFolder     = "skips/"
	SlotlessFolder  = "hosts/slotless/"
	SlotsFolder     = "slots/"
)
