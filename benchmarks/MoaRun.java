import com.yahoo.labs.samoa.instances.*;
import java.io.*;
import java.lang.management.ManagementFactory;
import moa.cluster.Clustering;
import moa.clusterers.AbstractClusterer;
import moa.clusterers.clustream.WithKmeans;
import moa.clusterers.clustree.ClusTree;

/** Reads rows as doubles, and prints the CPU seconds of learning alone, those of everything, and the labels. */
public class MoaRun {
    public static void main(String[] args) throws IOException {
        int k = Integer.parseInt(args[1]);
        double[][] rows = new double[Integer.parseInt(args[2])][Integer.parseInt(args[3])];
        DataInputStream in = new DataInputStream(new BufferedInputStream(System.in));
        for (double[] row : rows) for (int f = 0; f < row.length; f++) row[f] = in.readDouble();
        int[] labels = new int[rows.length];
        run(args[0], k, rows, labels); // Warms the compiler up.
        StringBuilder out = new StringBuilder(run(args[0], k, rows, labels));
        for (int label : labels) out.append(' ').append(label);
        System.out.println(out);
    }

    static String run(String name, int k, double[][] rows, int[] labels) {
        AbstractClusterer model = name.equals("CluStream") ? new WithKmeans() : new ClusTree();
        model.prepareForUse();
        model.resetLearning();
        Attribute[] features = new Attribute[rows[0].length];
        for (int f = 0; f < features.length; f++) features[f] = new Attribute("x" + f);
        InstancesHeader header = new InstancesHeader(new Instances("rows", features, 0));
        double began = now(), learning = 0;
        for (int start = 0; start < rows.length; start += 1000) {
            double windowBegan = now();
            for (int i = start; i < start + 1000; i++) {
                Instance row = new DenseInstance(1, rows[i].clone());
                row.setDataset(header);
                model.trainOnInstanceImpl(row);
            }
            learning += now() - windowBegan;
            Clustering found = WithKmeans.kMeans_rand(k, model.getMicroClusteringResult());
            double[][] centers = new double[found.size()][];
            for (int c = 0; c < centers.length; c++) centers[c] = found.get(c).getCenter();
            for (int i = start; i < start + 1000; i++) labels[i] = nearest(centers, rows[i]);
        }
        return learning + " " + (now() - began);
    }

    static int nearest(double[][] centers, double[] row) {
        int best = -1;
        double least = Double.POSITIVE_INFINITY;
        for (int c = 0; c < centers.length; c++) {
            double square = 0;
            for (int f = 0; f < row.length; f++) square += (row[f] - centers[c][f]) * (row[f] - centers[c][f]);
            if (square < least) { best = c; least = square; }
        }
        return best;
    }

    static double now() {
        return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() / 1e9;
    }
}
