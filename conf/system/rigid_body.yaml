# Your own rigid body under saturated PD or PID control, with no code
kind: rigid_body
