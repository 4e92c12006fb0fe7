"""NeoRL's sales promotion problem (Qin et al., 2022). docs/examples.md says where its data is."""

import gymnasium

gymnasium.register(
    "SalesPromotion-v0",
    entry_point=f"{__name__}.env:OneCustomer",
    vector_entry_point=f"{__name__}.env:Customers",
)
