"""Alerts on their way to a person.

Read `outbox.py` first. Alerts wait there for one receiver, and a thread sends them in order and retries.
`protocol.py` says what a receiver is, and `receivers.py` chooses one for an address. Each other file speaks
to one kind of service.
"""
