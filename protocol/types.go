package protocol

// Method describes one of a worker's methods.
type Method struct {
	Name   string  `json:"name"`
	Doc    string  `json:"doc,omitempty"`
	Params []Param `json:"params,omitempty"`
}

// Param describes one of a method's parameters.
type Param struct {
	Name     string `json:"name"`
	Type     string `json:"type,omitempty"`
	Required bool   `json:"required,omitempty"`
}

// Progress is how far a job has come.
type Progress struct {
	Done    float64 `json:"done"`
	Total   float64 `json:"total,omitempty"` // 0 if unknown
	Message string  `json:"message,omitempty"`
}

// Record is one of a worker's log records.
type Record struct {
	Level   string  `json:"level"` // trace, debug, info, warn or error
	Message string  `json:"message"`
	Fields  Payload `json:"fields,omitzero"` // an object
}

// UpdateKind says which field of an [Update] is set.
type UpdateKind uint8

// The kinds of update.
const (
	ItemUpdate     UpdateKind = iota + 1 // Item
	ProgressUpdate                       // Progress
	LogUpdate                            // Record
	StartUpdate                          // PID
	StdoutUpdate                         // Data
	StderrUpdate                         // Data
)

// Update is something that a job sends before its outcome.
type Update struct {
	Kind     UpdateKind
	Item     Payload
	Progress *Progress
	Record   *Record
	Data     []byte
	PID      int
}
