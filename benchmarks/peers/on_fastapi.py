import os

import uvicorn
from common import PORT, WORKERS, Net
from fastapi import FastAPI, UploadFile

app, net = FastAPI(), Net()


def on_a_thread(images: UploadFile) -> dict[str, list[float]]:
    """As FastAPI's documentation advises for work that blocks."""
    return {"output": net.run([net.decode(images.file.read())])[0]}


async def on_the_loop(images: UploadFile) -> dict[str, list[float]]:
    """Against that advice, and faster. The worker answers nothing else meanwhile."""
    return {"output": net.run([net.decode(await images.read())])[0]}


app.post("/predict")(on_the_loop if os.environ.get("INLINE") else on_a_thread)

if __name__ == "__main__":
    uvicorn.run("on_fastapi:app", port=PORT, workers=WORKERS, access_log=False, log_level="warning")
