"""SimPLe: a model of what the next frame will be, and PPO inside it."""
