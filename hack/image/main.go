// Command image assembles the Dockerfile's image from built binaries, with no container engine.
//
//	image -tag NAME -out DIR [-push] bin/linux-amd64/addon-scheduler bin/linux-arm64/addon-scheduler
package main

import (
	"flag"
	"fmt"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func main() {
	tag := flag.String("tag", "", "the image's name")
	out := flag.String("out", "", "the directory to write an OCI image layout to")
	push := flag.Bool("push", false, "also push the image, with the credentials of docker login")
	flag.Parse()
	if err := run(*tag, *out, *push, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(tag, out string, push bool, binaries []string) error {
	reference, err := name.NewTag(tag)
	if err != nil {
		return err
	}
	index, err := assemble(binaries)
	if err != nil {
		return err
	}
	directory, err := layout.Write(out, empty.Index)
	if err != nil {
		return err
	}
	// containerd takes an imported image's name from io.containerd.image.name.
	names := map[string]string{"org.opencontainers.image.ref.name": tag, "io.containerd.image.name": tag}
	if err := directory.AppendIndex(index, layout.WithAnnotations(names)); err != nil {
		return err
	}
	fmt.Printf("Wrote %s to the OCI layout %s\n", tag, out)
	if !push {
		return nil
	}
	if err := remote.WriteIndex(reference, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return err
	}
	fmt.Println("Pushed", tag)
	return nil
}
