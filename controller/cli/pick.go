package cli

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/config"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
)

// clusterName returns --name or the file's name, even from a file with mistakes. It is "" if neither was given.
func (a *app) clusterName() (string, error) {
	if a.name != "" {
		return strings.ToLower(a.name), nil
	}
	info, err := os.Stat(a.path(a.file))
	// The shell empties the file that a command's output goes to before the command starts.
	emptied := a.writesClusterFile && err == nil && info.Size() == 0
	if emptied || a.file == defaultFile && errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	name, err := config.Name(a.path(a.file))
	return name, refuse(err)
}

// savedClusters returns the credentials for a name, or for "" all of them, narrowed by --cluster-id.
// One in the environment hides the saved ones, unless it is for another cluster.
func (a *app) savedClusters(name string) ([]*home.Cluster, error) {
	given, err := a.givenCredential()
	if err != nil {
		return nil, err
	}
	if given != nil && cmp.Or(name, given.Name) == given.Name && cmp.Or(a.clusterID, given.ID) == given.ID {
		return []*home.Cluster{given}, nil
	}
	folder, err := a.home()
	if err != nil {
		return nil, refuse(err)
	}
	saved, err := folder.Clusters(name)
	return where(saved, func(c *home.Cluster) bool { return a.clusterID == "" || c.ID == a.clusterID }), refuse(err)
}

func where(clusters []*home.Cluster, match func(*home.Cluster) bool) []*home.Cluster {
	return slices.DeleteFunc(slices.Clone(clusters), func(c *home.Cluster) bool { return !match(c) })
}

// pickCluster chooses among the saved clusters. It asks Hetzner only when the
// token is not the one that last saw the cluster, and does without if that fails.
func (a *app) pickCluster(ctx context.Context, project *project) (*home.Cluster, error) {
	name, err := a.clusterName()
	if err != nil {
		return nil, err
	}
	saved, err := a.savedClusters(name)
	if err != nil {
		return nil, err
	}
	if project != nil && a.clusterID == "" {
		ours := where(saved, func(c *home.Cluster) bool { return c.Project == project.fingerprint })
		if len(ours) == 1 {
			return ours[0], nil
		}
		if name != "" {
			ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
			defer cancel()
			if id, err := provision.Find(ctx, project.Client, name); err == nil {
				return a.clusterInProject(name, id, saved, project)
			}
		}
	}
	switch len(saved) {
	case 1:
		return saved[0], nil
	case 0:
		if name == "" {
			return nil, finding.ClusterUnknown.Errorf("there is no %s here, and no saved cluster", a.file)
		}
		return nil, finding.ClusterUnknown.Errorf("this machine has no credentials for a cluster named %q", name)
	}
	several := finding.ClusterUnknown.Newf("this machine has credentials for %d clusters that could be meant", len(saved))
	several.Fix = "Pick one with the flags above, or set HCLOUD_TOKEN to a token of its project."
	for _, c := range saved {
		several.Evidence = append(several.Evidence, "--name "+c.Name+" --cluster-id "+c.ID)
	}
	return nil, finding.List{several}.Err()
}

// clusterInProject returns the credentials of the cluster that holds the name in the project, whose ID may be "".
func (a *app) clusterInProject(name, id string, saved []*home.Cluster, project *project) (*home.Cluster, error) {
	if id == "" {
		none := finding.ClusterUnknown.Newf("this token's project has no cluster named %q", name)
		if len(saved) > 0 {
			none.Fix = "Set the token of the cluster's project, or pass --cluster-id " + saved[0].ID + " for the one that this machine knows."
		}
		return nil, finding.List{none}.Err()
	}
	found := cmp.Or(where(saved, func(c *home.Cluster) bool { return c.ID == id })...)
	if found == nil {
		return nil, finding.CredentialsMissing.Errorf("the project has a cluster named %q (ID %s), but this machine has no credentials for it", name, id)
	}
	if folder, err := a.home(); err == nil && found.Project != project.fingerprint {
		found.Project = project.fingerprint
		_ = folder.Save(found) // It only spares the next command a request.
	}
	return found, nil
}
