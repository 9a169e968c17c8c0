package disruption

// victimSearch returns those of a node's lesser pods that must leave for the next pod to fit, sparing the earlier ones
// first. It returns none if that would not help.
type victimSearch func(lesser []*pod, n *node, next *pod) []*pod

// victimsBySums is the victimSearch that looks only at room.
func victimsBySums(lesser []*pod, n *node, next *pod) []*pod {
	test := bySums(n, next)
	if !test.fitsWithout(lesser) {
		return nil
	}
	return test.fewestOf(lesser)
}

// victimsByFilters is the victimSearch that asks the scheduler's filters. They are slow, so it first lets them confirm
// what the sums find.
func (p *play) victimsByFilters(lesser []*pod, n *node, next *pod) []*pod {
	sums, filters := bySums(n, next), p.byFilters(n, next)
	if len(lesser) == 0 || !sums.fitsWithout(lesser) {
		return nil
	}
	if victims := sums.fewestOf(lesser); len(victims) > 0 && filters.fitsWithout(victims) {
		return victims
	}
	if !filters.fitsWithout(lesser) {
		return nil
	}
	return filters.fewestOf(lesser)
}

// fitTest tells whether one pod fits on one node, as others are removed from it and added again. Its methods leave the node
// as it was.
type fitTest struct {
	remove, add func(*pod)
	fits        func() bool
}

func bySums(n *node, next *pod) fitTest {
	return fitTest{
		remove: func(other *pod) { n.requested = n.requested.Minus(other.requests) },
		add:    func(other *pod) { n.requested = n.requested.Plus(other.requests) },
		fits:   func() bool { return n.hasRoomFor(next.requests) },
	}
}

func (p *play) byFilters(n *node, next *pod) fitTest {
	return fitTest{
		remove: func(other *pod) { p.vacate(other, n) },
		add:    func(other *pod) { p.occupy(other, n) },
		fits:   func() bool { return p.fitsOn(next, n) },
	}
}

func (t fitTest) fitsWithout(others []*pod) bool {
	for _, other := range others {
		t.remove(other)
		defer t.add(other)
	}
	return t.fits()
}

// fewestOf removes all the others, and adds them again in order. It returns those that the pod does not fit beside.
func (t fitTest) fewestOf(others []*pod) (victims []*pod) {
	for _, other := range others {
		t.remove(other)
	}
	for _, other := range others {
		if t.add(other); !t.fits() {
			t.remove(other)
			victims = append(victims, other)
		}
	}
	for _, victim := range victims {
		t.add(victim)
	}
	return victims
}
