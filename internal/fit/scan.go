package fit

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/addon-scheduler/addon-scheduler/internal/profiles"
)

// oneByOne is how many of a pool's nodes are tried before workers are started. Usually the first fits.
const oneByOne = 32

// outcome is what came of trying one node. The zero value is a node that was not tried.
type outcome struct {
	fits     bool
	obstacle string
	err      error
}

// scan tries the members until it has as many as wanted. The result is parallel to them, though it may be
// shorter, and is valid until the next scan.
func (s *search) scan(ctx context.Context, members []Entry, keepHeadroom bool, wanted int) ([]outcome, error) {
	s.outcomes = slices.Grow(s.outcomes[:0], len(members))[:len(members)]
	var found atomic.Int64
	try := func(i int) {
		if s.outcomes[i] = (outcome{}); found.Load() >= int64(wanted) {
			return
		}
		o := &s.outcomes[i]
		o.obstacle, o.err = s.obstacle(ctx, members[i], keepHeadroom)
		if o.fits = o.obstacle == "" && o.err == nil; o.fits {
			found.Add(1)
		}
	}
	tried := min(oneByOne, len(members))
	for i := range tried {
		try(i)
	}
	if tried == len(members) || found.Load() >= int64(wanted) {
		return s.outcomes[:tried], nil
	}
	s.framework.Parallelizer().Until(ctx, len(members)-tried, func(i int) { try(tried + i) }, profiles.PluginName)
	return s.outcomes, ctx.Err() // workers that were stopped have left nodes untried
}

func (s *search) obstacle(ctx context.Context, member Entry, keepHeadroom bool) (string, error) {
	node := s.nodes[member.Slot]
	switch {
	case member.Blocks(s.pod):
		return ReasonUntolerated, nil
	case member.OS&s.pod.OS == 0:
		return ReasonOtherOS, nil
	case len(s.pod.Drivers) > 0 && s.needs.MissingDriver(s.pod.Drivers, node.Node().Name) != "":
		return ReasonNoDriver, nil
	}
	obstacle, err := s.trial.obstacle(ctx, node)
	if obstacle == "" && err == nil && keepHeadroom && !member.KeepsHeadroom(s.pod, node) {
		return ReasonHeadroom, nil
	}
	return obstacle, err
}
