"""The room that one pass has to hand out. No room is handed out twice."""
