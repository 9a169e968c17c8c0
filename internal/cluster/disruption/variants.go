package disruption

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/addon-scheduler/addon-scheduler/internal/lists"
	"github.com/addon-scheduler/addon-scheduler/internal/workload"
)

// An event is played in several variants, each with another order of pods and other choices among equal nodes.
const (
	maxVariants = 64
	// maxDecisions limits how often all variants together ask the scheduler. Where pods compete for room, their order
	// decides who is left without, so the limit is higher.
	maxDecisions            = 500
	maxDecisionsWhenCrowded = 3000
)

// Play plays the event, and returns the worst that happens to each workload. It leaves the cluster as it was.
func (s *Simulation) Play(ctx context.Context, event Event, options Options) (*Result, error) {
	defer func() { s.Cluster.TieBreakSeed = 0 }()
	var variants []*Result
	spent, limit := 0, maxDecisions
	for {
		next := &play{Simulation: s, Options: options, ctx: ctx}
		if len(variants) > 0 {
			next.shuffle, next.unlucky = rand.New(rand.NewPCG(uint64(len(variants)), 0)), s.unluckyAfter(variants)
		}
		variants = append(variants, next.run(event))
		if next.err != nil {
			return nil, next.err
		}
		if next.isCrowded {
			limit = maxDecisionsWhenCrowded
		}
		spent += next.decisions
		hasNoChoices := options.IsPlayedOnce || s.IsLarge() || spent == 0
		canAffordAnother := len(variants) < maxVariants && spent+next.decisions <= limit
		if hasNoChoices || !canAffordAnother {
			return worstOf(variants), nil
		}
	}
}

// unluckyAfter returns the workload whose pods the next variant places last, or nil. Chance alone seldom finds the order
// that is worst for a workload, so each one that has lost a pod and has always found room takes a turn.
func (s *Simulation) unluckyAfter(played []*Result) *app {
	couldDoWorse := lists.Filter(s.apps, func(a *app) bool {
		isTouched := slices.ContainsFunc(played, func(r *Result) bool { return r.Fates[a.ref] != nil })
		isStranded := slices.ContainsFunc(played, func(r *Result) bool { return r.OutcomeOf(a.ref).Compare(Pending) >= 0 })
		return isTouched && !isStranded && !a.isPerNode
	})
	if len(couldDoWorse) == 0 {
		return nil
	}
	return couldDoWorse[len(played)%len(couldDoWorse)]
}

func worstOf(variants []*Result) *Result {
	best := map[workload.Ref]Outcome{}
	for _, variant := range variants {
		for ref := range variant.Fates {
			best[ref] = slices.MinFunc(variants, func(a, b *Result) int { return a.OutcomeOf(ref).Compare(b.OutcomeOf(ref)) }).OutcomeOf(ref)
		}
	}
	worst := variants[0]
	for _, variant := range variants[1:] {
		worst.mergeWorst(variant)
	}
	for ref, fate := range worst.Fates {
		fate.Best = best[ref]
	}
	return worst
}

// takeNextWaiting takes the first waiting pod from the queue or, in a variant, any of them. The scheduler sorts its queue by
// priority, but it is seldom long: most pods are placed in whatever order their controllers create them.
func (p *play) takeNextWaiting() *pod {
	shuffle(p, p.waiting)
	i := max(0, slices.IndexFunc(p.waiting, func(waiting *pod) bool { return waiting.app != p.unlucky }))
	p.waiting[0], p.waiting[i] = p.waiting[i], p.waiting[0]
	next := p.waiting[0]
	p.waiting = p.waiting[1:]
	return next
}

// goesAsUsual decides a race. It always ends in the usual way in the first variant, and half of the time in the others.
func (p *play) goesAsUsual() bool { return p.shuffle == nil || p.shuffle.IntN(2) == 0 }

// shuffle changes the order of the items in every variant but the first.
func shuffle[T *eviction | *pod | preemption](p *play, items []T) {
	if p.shuffle != nil {
		p.shuffle.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	}
}
