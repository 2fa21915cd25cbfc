"""Candidates, costs, transport and the matchers."""
