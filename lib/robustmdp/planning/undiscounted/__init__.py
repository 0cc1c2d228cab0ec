"""The undiscounted total reward, between two proven bounds. The book's chapter on the total reward has the proofs."""

from .solver import solve_total_reward

__all__ = ["solve_total_reward"]
