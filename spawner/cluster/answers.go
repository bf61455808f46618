package cluster

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// The server's error codes that nats.go has no name for.
const (
	codeNoPeers      = 10005 // too few servers can take a replica
	codeUnavailable  = 10008 // there is no leader now
	codeServerFull   = 10023
	codeNoStorage    = 10047 // a size cannot be reserved
	codeNotClustered = 10074
	codeStoreFailed  = 10077
	codeNoTier       = 10120 // the account may not have that many replicas
	codeInFlight     = 10164 // another write to the subject is proposed, and may or may not be committed
	codeBusy         = 10167
)

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, api.ErrorCode)
}

// refused reports whether err is a definite no, which asking again at once would not change.
func refused(err error) bool {
	if err == nil {
		return false
	}
	api, answered := errors.AsType[*jetstream.APIError](err)
	if !answered {
		return errors.Is(err, errConflict) || errors.Is(err, nats.ErrMaxPayload) || errors.Is(err, nats.ErrPermissionViolation)
	}
	switch api.ErrorCode {
	case codeInFlight, codeBusy, jetstream.JSErrCodeStreamNotFound:
		return false
	case codeServerFull, codeNoStorage:
		return true
	case codeStoreFailed: // for a stream's own limit, but also for a server that is shutting down
		return strings.HasPrefix(api.Description, "maximum")
	}
	return api.Code < 500
}

// missing reports whether err says that nobody serves a stream: it is gone, or between leaders.
func missing(err error) bool {
	return errors.Is(err, jetstream.ErrNoStreamResponse) || errors.Is(err, nats.ErrNoResponders) || hasCode(err, jetstream.JSErrCodeStreamNotFound)
}

func timedOut(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, jetstream.ErrAsyncPublishTimeout) || errors.Is(err, nats.ErrTimeout)
}

// peerOffline reports whether a cluster could hold a stream if all of its servers were up.
func peerOffline(err error) bool {
	return hasCode(err, codeNoPeers) && strings.Contains(err.Error(), "peer offline")
}
