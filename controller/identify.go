package controller

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/hostfs"
	"github.com/hkctl/hkctl/proto/layout"
)

// identify learns which node this is, and returns the claim of a first server.
func identify(shared *clusterstate.Shared, files hostfs.Files) (*layout.Claim, error) {
	claim, claimErr := readBootFile[layout.Claim](files, layout.ClaimPath)
	member, memberErr := readBootFile[layout.Member](files, layout.MemberPath)
	switch view := shared.Store.View(); {
	case claimErr != nil || memberErr != nil:
		return nil, errors.Join(claimErr, memberErr)
	case member != nil:
		shared.SetSelf(member.Node)
	case claim != nil && view != nil:
		// Claimed, and restarted before its agent wrote the file.
		shared.SetSelf(view.GetWriter())
	case claim == nil:
		return nil, fmt.Errorf("neither %s nor %s exists; the controller runs only on a control plane that hkctl made", layout.MemberPath, layout.ClaimPath)
	}
	if view := shared.Store.View(); view != nil && shared.Self() == "" {
		return nil, fmt.Errorf("%s is missing; the agent writes it again", layout.MemberPath)
	}
	return claim, nil
}

// readBootFile returns nil for a file that does not exist.
func readBootFile[F layout.BootFile](files hostfs.Files, path string) (*F, error) {
	data, err := files.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var file F
	if err == nil {
		file, err = layout.Parse[F](data)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return &file, nil
}
