"""Learners for the tests of the protocol. Each is its own agent."""

import numpy as np

MUTATION_PROBABILITY = 0.08


class RandomMutationAgent:
    """Changes a few actions at random before each episode, and records all policies and episodes."""

    def start(self, task, rng):
        self.task = task
        self.rng = rng
        self.policies = []
        self.episodes = []
        self.actions = task.available.argmax(axis=2)
        return self

    def policy(self):
        random_actions = (self.rng.random(self.task.shape) * self.task.available).argmax(axis=2)
        is_mutated = self.rng.random(random_actions.shape) < MUTATION_PROBABILITY
        self.actions = np.where(is_mutated, random_actions, self.actions)
        self.policies.append(self.actions)
        return self.actions

    def observe(self, episode):
        self.episodes.append(episode)


class ConstantAgent:
    """Always returns the same policy."""

    def __init__(self, actions):
        self.actions = actions

    def start(self, task, rng):
        return self

    def policy(self):
        return self.actions

    def observe(self, episode):
        pass


class ForwardingAgent:
    """Hides a learner's agent behind the protocol, so that `learn` cannot use its compiled loop."""

    def __init__(self, learner):
        self.learner = learner

    def start(self, task, rng):
        self.task = task
        self.agent = self.learner.start(task, rng)
        if hasattr(self.agent, "bounds"):
            self.bounds = self.agent.bounds
        return self

    def policy(self):
        return self.agent.policy()

    def observe(self, episode):
        self.agent.observe(episode)
