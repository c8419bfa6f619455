"""The part of the runtime that only Mu code needs."""
