"""Keyring back ends for the tests, chosen with PYTHON_KEYRING_BACKEND."""

import threading

from keyring.backend import KeyringBackend


class Memory(KeyringBackend):
    priority = 0

    def __init__(self):
        super().__init__()
        self.entries = {}

    def get_password(self, service, username):
        return self.entries.get((service, username))

    def set_password(self, service, username, password):
        self.entries[service, username] = password

    def delete_password(self, service, username):
        del self.entries[service, username]


class Hanging(Memory):
    def get_password(self, service, username):
        threading.Event().wait()
