package pki

import "filippo.io/age"

// NewBackupKey returns a private age key.
func NewBackupKey() (string, error) {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		return "", err
	}
	return key.String(), nil
}

// BackupRecipient returns the public half of a private age key, or "" if the text is not one.
func BackupRecipient(key string) string {
	parsed, err := age.ParseX25519Identity(key)
	if err != nil {
		return ""
	}
	return parsed.Recipient().String()
}
