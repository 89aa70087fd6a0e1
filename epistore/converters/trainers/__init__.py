"""The statistics files that trainers read. docs/statistics.md has each one's keys and formulas."""

from epistore.converters.trainers import act, diffusion_policy, gr00t, lerobot, native, openpi, oxe, robomimic

TRAINERS = {
    "native": native.NATIVE,
    "minmax": native.MINMAX,
    "openpi": openpi.OPENPI,
    "lerobot": lerobot.LEROBOT,
    "gr00t": gr00t.GR00T,
    "openvla": oxe.OPENVLA,
    "octo": oxe.OCTO,
    "diffusion-policy": diffusion_policy.DIFFUSION_POLICY,
    "robomimic": robomimic.ROBOMIMIC,
    "act": act.ACT,
}
