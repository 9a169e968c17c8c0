package objects_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/addon-scheduler/addon-scheduler/internal/cluster/objects"
	"github.com/addon-scheduler/addon-scheduler/internal/lists"
)

// nodeServer is an API server whose list always holds the nodes b and d, at resourceVersion 7.
type nodeServer struct {
	*testing.T
	mirror *objects.Mirror
	client rest.Interface
	// listStatus and watchStatus are the HTTP statuses of its answers. The events go to the open watch.
	listStatus, watchStatus, listCount atomic.Int32
	events                             chan metav1.WatchEvent
}

func newNodeServer(t *testing.T) *nodeServer {
	s := &nodeServer{T: t, mirror: objects.NewMirror(t.Context()), events: make(chan metav1.WatchEvent)}
	s.listStatus.Store(http.StatusOK)
	s.watchStatus.Store(http.StatusOK)
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.client = kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1}).CoreV1().RESTClient()
	return s
}

func nodeNamed(name string) v1.Node {
	return v1.Node{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}, ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func (s *nodeServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	// A write fails only once the client has gone.
	encoder := json.NewEncoder(w)
	if !r.URL.Query().Has("watch") {
		s.listCount.Add(1)
		w.WriteHeader(int(s.listStatus.Load()))
		_ = encoder.Encode(v1.NodeList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}, ListMeta: metav1.ListMeta{ResourceVersion: "7"}, Items: []v1.Node{nodeNamed("b"), nodeNamed("d")}})
		return
	}
	if version := r.URL.Query().Get("resourceVersion"); version != "7" {
		s.Errorf("the watch begins at version %q, and so would miss changes", version)
	}
	w.WriteHeader(int(s.watchStatus.Load()))
	for s.watchStatus.Load() == http.StatusOK {
		w.(http.Flusher).Flush()
		select {
		case <-r.Context().Done():
			return
		case event := <-s.events:
			_ = encoder.Encode(event)
		}
	}
}

// send sends an event, and waits until the mirror announces a change.
func (s *nodeServer) send(kind watch.EventType, object runtime.Object) {
	s.events <- metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Object: object}}
	select {
	case <-s.mirror.Changed():
	case <-time.After(wait.ForeverTestTimeout):
		s.Fatalf("the event %s was not announced", kind)
	}
}

func (s *nodeServer) list() (*objects.Set, error) {
	set := &objects.Set{}
	_, err := set.List(s.Context(), objects.Query{Client: s.client, Resource: "nodes", ImpactIfForbidden: "there are none", Mirror: s.mirror}, func(string) {})
	return set, err
}

// want lists the nodes, and checks their names and how many lists the server has answered so far.
func (s *nodeServer) want(names string, listCount int32) []*v1.Node {
	s.Helper()
	set, err := s.list()
	nodes := objects.All[*v1.Node](set)
	if got := strings.Join(lists.Names(nodes), " "); err != nil || got != names || s.listCount.Load() != listCount {
		s.Fatalf("got the nodes %q after %d lists, and error %v; want %q after %d", got, s.listCount.Load(), err, names, listCount)
	}
	return nodes
}

func TestAMirrorFollowsChangesWithoutListingAgain(t *testing.T) {
	s := newNodeServer(t)
	before := s.want("b d", 1)
	cordoned := nodeNamed("b")
	cordoned.Spec.Unschedulable = true
	s.send(watch.Added, new(nodeNamed("c")))
	s.send(watch.Deleted, new(nodeNamed("d")))
	s.send(watch.Modified, &cordoned)
	s.mirror.ForgetUnwatched()
	if after := s.want("b c", 1); !after[0].Spec.Unschedulable || before[0].Spec.Unschedulable {
		t.Error("the cordon must show in the new answer, and not in the earlier one")
	}
}

func TestAMirrorListsAgainOnceAWatchHasEnded(t *testing.T) {
	s := newNodeServer(t)
	s.want("b d", 1)
	s.send(watch.Added, new(nodeNamed("c")))
	s.listStatus.Store(http.StatusServiceUnavailable)
	s.send(watch.Error, &metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Code: http.StatusGone})
	if _, err := s.list(); err == nil {
		t.Error("a stale list hides that the API server is down")
	}
	s.listStatus.Store(http.StatusOK)
	s.want("b d", 3)
}

func TestAMirrorRemembersARefusalUntilItIsToldToForget(t *testing.T) {
	s := newNodeServer(t)
	s.listStatus.Store(http.StatusForbidden)
	s.want("", 1)
	s.listStatus.Store(http.StatusOK)
	if set, _ := s.list(); len(set.Notes) != 1 || s.listCount.Load() != 1 {
		t.Errorf("got the notes %q after %d lists, want the refusal after 1", set.Notes, s.listCount.Load())
	}
	s.mirror.ForgetUnwatched()
	s.want("b d", 2)
}

func TestAMirrorListsAgainWhatItMayNotWatch(t *testing.T) {
	s := newNodeServer(t)
	s.watchStatus.Store(http.StatusForbidden)
	for deadline := time.Now().Add(wait.ForeverTestTimeout); s.listCount.Load() < 2; s.mirror.ForgetUnwatched() {
		if _, err := s.list(); err != nil || time.Now().After(deadline) {
			t.Fatalf("the nodes were listed only once, with error %v", err)
		}
	}
}
