"""How much a bonus counts beside the task's reward."""
