package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	defaultReplicas  = 3
	defaultRetention = 24 * time.Hour
	assumedStorage   = 4 << 30 // of an account that demands sizes, and has no limit to take them from
)

// openStreams finds or creates both streams, waiting for a cluster that is electing a leader.
func (q *Queue) openStreams(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, submitWait)
	defer cancel()
	for {
		q.jobs, q.records, err = q.streams(q.cfg, q.cfg)
		passing := timedOut(err) || hasCode(err, codeUnavailable) || peerOffline(err)
		if !passing || !sleep(ctx, pause) {
			return err
		}
	}
}

// restore creates again any stream that the server has lost. One caller does so at a time, and the others go on.
func (q *Queue) restore() {
	if !q.restoring.TryLock() {
		return
	}
	defer q.restoring.Unlock()
	if time.Since(q.restored) < pullWait {
		return
	}
	_, _, err := q.streams(Config{Retention: q.cfg.Retention, Replicas: q.jobs.CachedInfo().Config.Replicas}, Config{})
	for _, s := range []jetstream.Stream{q.jobs, q.records} {
		if err == nil {
			_, err = q.info(s) // which renews what the handle knows
		}
	}
	if refused(err) {
		q.cfg.Logger.Error("cannot create the queue again", "error", err)
	}
	q.restored = time.Now()
}

func (q *Queue) info(s jetstream.Stream) (info *jetstream.StreamInfo, err error) {
	err = q.ask(func(ctx context.Context) (err error) {
		info, err = s.Info(ctx)
		return err
	})
	return info, err
}

// streams returns both streams. One that is missing is created with the Retention and Replicas of initial, and one
// that exists gets those that change sets.
func (q *Queue) streams(initial, change Config) (jobs, records jetstream.Stream, err error) {
	jobs, err = q.stream("job", jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy}, initial, change)
	if err != nil {
		return nil, nil, err
	}
	initial.Replicas = jobs.CachedInfo().Config.Replicas
	records, err = q.stream("record", jetstream.StreamConfig{MaxMsgsPerSubject: 1, AllowMsgTTL: true}, initial, change)
	return jobs, records, err
}

func (q *Queue) streamName(kind string) string { return "wproto-" + q.cfg.Queue + "-" + kind + "s" }

func (q *Queue) stream(kind string, cfg jetstream.StreamConfig, initial, change Config) (s jetstream.Stream, err error) {
	cfg.Name = q.streamName(kind)
	cfg.Subjects = []string{q.subject(kind, "*.*")}
	cfg.Replicas = initial.Replicas
	cfg.Discard = jetstream.DiscardNew
	cfg.Metadata = map[string]string{"retention": cmp.Or(initial.Retention, defaultRetention).String()}
	look := func(ctx context.Context) (err error) {
		s, err = q.js.Stream(ctx, cfg.Name)
		return err
	}
	err = q.ask(look)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		s, err = q.create(cfg)
	}
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		err = q.ask(look)
	}
	if err != nil {
		return nil, err
	}
	return q.adjust(s, change)
}

// create creates a stream: by default on three servers, or on one if there are not three that can hold it.
func (q *Queue) create(cfg jetstream.StreamConfig) (jetstream.Stream, error) {
	if cfg.Replicas != 0 {
		return q.createSized(cfg)
	}
	cfg.Replicas = defaultReplicas
	s, err := q.createSized(cfg)
	if !hasCode(err, codeNotClustered, codeNoPeers, codeNoTier) || peerOffline(err) {
		return s, err
	}
	if !hasCode(err, codeNotClustered) {
		q.cfg.Logger.Warn("the queue gets one replica, since the cluster cannot hold "+strconv.Itoa(defaultReplicas), "error", err)
	}
	cfg.Replicas = 1
	return q.createSized(cfg)
}

// createSized creates a stream within the account's limits. Waiting jobs may fill a quarter of the storage that is
// free, since a job can leave the queue only if there is room for its claim and its outcome. Records have a size only
// if the account demands one.
func (q *Queue) createSized(cfg jetstream.StreamConfig) (s jetstream.Stream, err error) {
	var account *jetstream.AccountInfo
	err = q.ask(func(ctx context.Context) (err error) {
		account, err = q.js.AccountInfo(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	tier, tiered := account.Tiers["R"+strconv.Itoa(cfg.Replicas)]
	if !tiered {
		tier = account.Tier
	}
	limits, isJobs := tier.Limits, cfg.Retention == jetstream.WorkQueuePolicy
	if limits.MaxBytesRequired || isJobs && limits.MaxStore > 0 {
		free := int64(assumedStorage)
		if limits.MaxStore > 0 {
			free = (limits.MaxStore - int64(max(tier.Store, tier.ReservedStore))) / int64(cfg.Replicas)
		}
		cfg.MaxBytes = free / 2
		if isJobs {
			cfg.MaxBytes = free / 4
		}
		if limits.StoreMaxStreamBytes > 0 {
			cfg.MaxBytes = min(cfg.MaxBytes, limits.StoreMaxStreamBytes)
		}
		if cfg.MaxBytes < headerRoom {
			return nil, fmt.Errorf("the account's %d bytes of storage are used up", limits.MaxStore)
		}
	}
	err = q.ask(func(ctx context.Context) (err error) {
		s, err = q.js.CreateStream(ctx, cfg)
		return err
	})
	return s, err
}

// adjust checks a stream, and changes only those settings that have to change.
func (q *Queue) adjust(s jetstream.Stream, change Config) (jetstream.Stream, error) {
	info := s.CachedInfo()
	cfg := info.Config
	switch {
	case cfg.Metadata["retention"] == "":
		return nil, fmt.Errorf("stream %s exists, and is not wproto's", cfg.Name)
	case cfg.MaxAge > 0, cfg.Discard == jetstream.DiscardOld && (cfg.MaxBytes > 0 || cfg.MaxMsgs > 0):
		return nil, fmt.Errorf("stream %s would discard jobs or claims: it must have no max_age, and with a size limit its discard policy must be new", cfg.Name)
	}
	retention := cfg.Metadata["retention"]
	if change.Retention != 0 {
		retention = change.Retention.String()
	}
	replicas := cmp.Or(change.Replicas, cfg.Replicas)
	// A leader sends what is read in base64, and a leaf node cuts its link when that passes max_payload. A direct get
	// sends the bytes, but any replica may answer it, so it is only for queues that are used from afar.
	direct := cfg.AllowDirect || q.afar(info)
	if retention == cfg.Metadata["retention"] && replicas == cfg.Replicas && direct == cfg.AllowDirect {
		return s, nil
	}
	cfg.Metadata["retention"], cfg.Replicas, cfg.AllowDirect = retention, replicas, direct
	err := q.ask(func(ctx context.Context) (err error) {
		s, err = q.js.UpdateStream(ctx, cfg)
		return err
	})
	return s, err
}

// afar reports whether the connection is to a server outside the cluster that holds a stream.
func (q *Queue) afar(info *jetstream.StreamInfo) bool {
	stores, _ := q.nc.ConnectedServerJetStream()
	elsewhere := info.Cluster != nil && info.Cluster.Name != "" && info.Cluster.Name != q.nc.ConnectedClusterName()
	return (!stores || elsewhere) && q.nc.IsConnected()
}
