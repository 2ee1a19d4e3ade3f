"""A peer's network, with random weights, as a whole process: `peers.py monai|nnunet CINE OUT`.

Both read the cine, label every slice, and write labels only. They need the `monai` and
`dynamic-network-architectures` packages.
"""

import sys

import nibabel
import numpy as np
import torch


def build_monai_network():
    from monai.networks.nets import UNet

    return UNet(2, 1, 4, channels=(16, 32, 64, 128, 256), strides=(2, 2, 2, 2), num_res_units=2), (256, 256)


def build_nnunet_network():
    from dynamic_network_architectures.architectures.unet import PlainConvUNet

    network = PlainConvUNet(
        1, 6, (32, 64, 128, 256, 512, 512), torch.nn.Conv2d, 3, (1, 2, 2, 2, 2, 2), 2, 4, 2,
        conv_bias=True, norm_op=torch.nn.InstanceNorm2d, norm_op_kwargs={"affine": True},
        nonlin=torch.nn.LeakyReLU, nonlin_kwargs={"inplace": True},
    )  # fmt: skip
    return network, (256, 224)


if __name__ == "__main__":
    network, (rows, columns) = {"monai": build_monai_network, "nnunet": build_nnunet_network}[sys.argv[1]]()
    image = nibabel.load(sys.argv[2])
    planes = torch.from_numpy(np.asarray(image.dataobj, np.float32).T).flatten(0, 1)[:, None]
    labels = np.zeros(planes[:, 0].shape, np.uint8)
    with torch.inference_mode():
        for index, plane in enumerate(planes[..., :rows, :columns]):
            scores = network.eval()(((plane - plane.mean()) / plane.std())[None])
            labels[index, :rows, :columns] = scores[0].max(dim=0).indices.numpy()
    nibabel.save(nibabel.Nifti1Image(labels.reshape(image.shape[::-1]).T, image.affine), sys.argv[3])
