"""The papers' tasks, registered with Gymnasium as ``Explore/<Name>-v<N>``."""

from gymnasium import register

register("Explore/SparseMountainCar-v0", f"{__name__}.mountain_car:SparseMountainCar", max_episode_steps=500)
register("Explore/NoisyMountainCar-v0", f"{__name__}.mountain_car:NoisyMountainCar", max_episode_steps=500)
register("Explore/Chain-v0", f"{__name__}.chain:Chain")
register("Explore/DeepSea-v0", f"{__name__}.deep_sea:DeepSea")
register("Explore/WetChicken-v0", f"{__name__}.wet_chicken:WetChicken", max_episode_steps=1000)
register("Explore/CartPoleSwingUp-v0", f"{__name__}.cart_pendulum:CartPoleSwingUp", max_episode_steps=25)
register("Explore/CartDoublePendulum-v0", f"{__name__}.cart_pendulum:CartDoublePendulum", max_episode_steps=100)
register("Explore/Unicycle-v0", f"{__name__}.unicycle:Unicycle", max_episode_steps=67)
register(
    "Explore/SparseCartPoleSwingUp-v0", f"{__name__}.sparse_pendulums:SparseCartPoleSwingUp", max_episode_steps=500
)
register("Explore/SparseDoublePendulum-v0", f"{__name__}.sparse_pendulums:SparseDoublePendulum", max_episode_steps=500)
register("Explore/SparseHalfCheetah-v0", f"{__name__}.locomotion:SparseHalfCheetah", max_episode_steps=500)
register("Explore/SwimmerGather-v0", f"{__name__}.locomotion:SwimmerGather", max_episode_steps=500)
register("Explore/DeadlyHall-v0", f"{__name__}.deadly_hall:DeadlyHall", max_episode_steps=200)
register("Explore/SparsePendulum-v0", f"{__name__}.hanging_pendulum:SparsePendulum", max_episode_steps=200)
register("Explore/MiniGridView-v0", f"{__name__}.minigrid_view:one_hot_view")
register("Explore/Maze-v0", f"{__name__}.maze:Maze", max_episode_steps=200)
register("Explore/DecoyMaze-v0", f"{__name__}.decoy_maze:DecoyMaze", max_episode_steps=200)
register("Explore/Climb-v0", f"{__name__}.climb:Climb", max_episode_steps=300)
register("Explore/Varied-v0", f"{__name__}.varied:varied")
register("Explore/ControlSuite-v0", f"{__name__}.control_suite:control_suite")
register(
    "Explore/MinAtar-v0",
    "minatar.gym:BaseEnv",
    max_episode_steps=2_500,
    kwargs={"game": "breakout", "use_minimal_action_set": True},
)

# The VIME paper's own tasks.
register("Explore/SparseMountainCar-v1", f"{__name__}.rllab_mountain_car:SlidingCar", max_episode_steps=500)
for _name, _module, _env in (
    ("SparseCartPoleSwingUp", "swing_up", "SwingUp"),
    ("SparseHalfCheetah", "rllab_locomotion", "Cheetah"),
    ("SwimmerGather", "rllab_locomotion", "Gatherer"),
):
    register(
        f"Explore/{_name}-v1",
        f"{__name__}.{_module}:{_env}",
        max_episode_steps=500,
        vector_entry_point=f"{__name__}.{_module}:Vector{_env}",
    )
