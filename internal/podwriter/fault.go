package podwriter

import (
	"errors"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// ErrFault means that the API server was away or too busy. It has refused nothing, so the pod's
// pools stay open, and the caller tries again.
var ErrFault = errors.New("the API server did not take the write")

// IsFault tells an outage from a denial.
//
// A webhook that cannot be reached is a denial: its own pod may be the add-on that waits, and must be
// free to go where it needs no write.
func IsFault(err error) bool {
	switch statusCode(err) {
	case 0, http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return apierrors.IsServerTimeout(err) || strings.Contains(err.Error(), "etcdserver:")
}

func surelyNotStored(err error) bool { return statusCode(err)/100 == 4 }

// statusCode is 0 if the server gave no answer.
func statusCode(err error) int32 {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.Status().Code
	}
	return 0
}

// FaultBackoff is how long a controller waits after so many calls in a row have ended in ErrFault.
func FaultBackoff(faults int) time.Duration { return time.Second << min(faults-1, 3) }
