package words

import (
	"strings"
)

// Similar allows any difference of case, and one slip in five letters up to two.
func Similar(a, b string) bool {
	a, b = strings.ToLower(a), strings.ToLower(b)
	slips := min(2, len(b)/5)
	if max(len(a)-len(b), len(b)-len(a)) > slips {
		return false
	}
	distances := make([]int, len(b)+1) // one row of the Levenshtein table
	for j := range distances {
		distances[j] = j
	}
	for i := range len(a) {
		diagonal := distances[0]
		distances[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal = 1 + min(diagonal, distances[j], distances[j+1])
			}
			distances[j+1], diagonal = diagonal, distances[j+1]
		}
	}
	return distances[len(b)] <= slips
}
