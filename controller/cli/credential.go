package cli

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
)

const (
	credentialVariable     = "HKCTL_CREDENTIAL"
	credentialFileVariable = "HKCTL_CREDENTIAL_FILE"
	maxCredentialBytes     = 64 << 10
)

// givenCredential returns the credential in the environment, or nil. It is never saved.
func (a *app) givenCredential() (given *home.Cluster, err error) {
	switch text, path := a.getenv(credentialVariable), a.getenv(credentialFileVariable); {
	case strings.TrimSpace(text) != "":
		given, err = readCredential(strings.NewReader(text), credentialVariable)
	case path != "":
		given, err = readCredentialFile(a.path(path), "the file that "+credentialFileVariable+" names")
	}
	if given != nil {
		given.Transient = true
	}
	return given, err
}

// readCredentialFile keeps the path out of its errors, since that may be the credential itself, given by mistake.
func readCredentialFile(path, source string) (*home.Cluster, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, unreadableCredential(source, err)
	}
	defer file.Close()
	return readCredential(file, source)
}

func readCredential(from io.Reader, source string) (*home.Cluster, error) {
	text, err := io.ReadAll(io.LimitReader(from, maxCredentialBytes))
	if err != nil {
		return nil, unreadableCredential(source, err)
	}
	cluster, err := home.ParseCredential(string(text))
	if err != nil {
		return nil, refuse(finding.CredentialMalformed.Errorf("%s holds no usable credential: %v", source, err))
	}
	return cluster, nil
}

func unreadableCredential(source string, err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return refuse(finding.CredentialMalformed.Errorf("cannot read %s: %v", source, err))
}
