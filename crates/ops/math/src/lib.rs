//! Element-wise, reducing, linear-algebra and random ops.
