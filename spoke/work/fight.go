package work

import "time"

const (
	// freeRepairs are made at once. A person with kubectl does not get further; a controller does in a second.
	freeRepairs = 10
	// truce is how long a repair has to stand for the count to start again.
	truce = 10 * time.Second
	// The pause between further repairs doubles from a second up to 2^maxDoublings.
	maxDoublings = 6
)

// fight counts the repairs of an object that another writer keeps undoing.
type fight struct {
	repairs int
	last    time.Time
	// waiting is set while the object is wrong and its repair is not yet due.
	waiting bool
}

// backsOff is called when the object is wrong, and says whether to leave it so for now.
func (f *fight) backsOff(now time.Time) bool {
	if !f.waiting && now.Sub(f.last) >= truce {
		f.repairs = 0
	}
	f.waiting = f.repairs >= freeRepairs && now.Before(f.due())
	return f.waiting
}

func (f *fight) repaired(now time.Time) { f.repairs, f.last, f.waiting = f.repairs+1, now, false }

func (f *fight) due() time.Time {
	return f.last.Add(time.Second << min(f.repairs-freeRepairs, maxDoublings))
}

// next says when to look at the object again, or zero if there is no fight over it.
func (f *fight) next(now time.Time) time.Time {
	switch {
	case f.waiting:
		return f.due()
	case f.repairs > freeRepairs && now.Sub(f.last) < truce:
		return f.last.Add(truce)
	}
	return time.Time{}
}
