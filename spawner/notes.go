package spawner

import (
	"time"

	"github.com/hashicorp/go-hclog"
)

// notes carries what a pool tells its user. Logs and events have a backlog each, so that neither crowds out the other.
type notes struct {
	logger       hclog.Logger
	logs, events backlog
}

func newNotes(cfg Config) *notes {
	n := &notes{logger: cfg.Logger}
	if cfg.Name != "" {
		n.logger = cfg.Logger.With("pool", cfg.Name)
	}
	n.logs = backlog{report: func(dropped int) { n.logger.Warn("the logger fell behind", "dropped", dropped) }}
	n.events = backlog{lag: time.Second, report: func(dropped int) { n.log(hclog.Warn, "OnEvent fell behind", "dropped", dropped) }}
	return n
}

func (n *notes) log(level hclog.Level, msg string, args ...any) {
	if level < n.logger.GetLevel() {
		return
	}
	size := len(msg)
	for _, arg := range args {
		if s, ok := arg.(string); ok {
			size += len(s)
		}
	}
	n.logs.post(size, func() { n.logger.Log(level, msg, args...) })
}

// flush waits for both backlogs to empty. The wait has a limit because the caller may be the very code that is called.
func (n *notes) flush(limit time.Duration) {
	deadline := time.Now().Add(limit)
	n.events.flush(deadline)
	n.logs.flush(deadline)
}
